"""An installed Lithe, used from outside the tree: its library, its packages and its docs' steps."""

import os
import re
import shutil
import subprocess

import numpy as np
import onnx
import pytest

import lithe

pytestmark = pytest.mark.slow

MODEL = """<ir_version: 10, opset_import: ["": 21, "com.example": 1]>
main (float[n, 2] x) => (float[?, ?] scaled, float[?] kept) {
  scaled = com.example.Scale<factor = 3.0>(x)
  above = com.example.Above<threshold = 5.0>(scaled)
  kept = Neg(above)
}"""
X = np.array([[1, 2], [-3, 4], [0, 1]], np.float32)


@pytest.fixture(scope="module")
def prefix(build_dir, tmp_path_factory):
    """The installation prefix. It is renamed after installation, to test that it is relocatable."""
    directory = tmp_path_factory.mktemp("installation")
    subprocess.run(
        ["cmake", "--install", build_dir, "--strip", "--prefix", directory / "a"], check=True
    )
    return (directory / "a").rename(directory / "moved")


@pytest.fixture(scope="module")
def shell(prefix):
    """Runs a script as a user of the installation would, and returns its output."""
    environment = os.environ | {
        "PATH": f"{prefix / 'bin'}:{os.environ['PATH']}",
        "PKG_CONFIG_PATH": str(prefix / "lib/pkgconfig"),
    }

    def run(script, directory, status=0):
        result = subprocess.run(
            ["bash", "-ec", script], cwd=directory, env=environment, capture_output=True, text=True
        )
        assert result.returncode == status, result.stdout + result.stderr
        return result.stdout + result.stderr

    return run


@pytest.fixture(scope="module")
def examples(repository, shell, tmp_path_factory):
    directory = tmp_path_factory.mktemp("outside") / "example"
    shutil.copytree(repository / "plugins/example", directory)
    shell("cmake -B build && cmake --build build", directory)
    return directory / "build"


@pytest.fixture
def directory(tmp_path):
    onnx.save(onnx.parser.parse_model(MODEL), tmp_path / "m.onnx")
    np.save(tmp_path / "x.npy", X)
    return tmp_path


def check_outputs(outputs, factor=3):
    np.testing.assert_array_equal(outputs["scaled"], factor * X)
    np.testing.assert_array_equal(outputs["kept"], -(factor * X)[factor * X > 5])


def run_page_examples(page, shell, directory):
    """Saves each code block that starts with a file name, and runs each shell block."""
    output = ""
    for language, text in re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.M | re.S):
        if language == "sh":
            output += shell(text, directory)
        else:
            (directory / text.split()[1]).write_text(text)
    return output


def test_the_library_is_small_and_exports_only_the_c_api(prefix, shell):
    assert (prefix / "lib/liblithe.so").stat().st_size <= 1_000_000
    declared = re.findall(
        r"LITHE_API [^;(]*?(\w+)\(", (prefix / "include/lithe/lithe.h").read_text()
    )
    exported = shell("nm --dynamic --defined-only --just-symbols lib/liblithe.so", prefix).split()
    assert set(exported) == {name for name in declared if name.startswith("lithe_")}
    assert not re.search("LLVM|protobuf", shell("ldd lib/liblithe.so", prefix))


def test_the_runtime_has_no_static_initialization_guards(prefix, shell):
    """A forked child blocks forever on a guard that another thread held."""
    imported = shell("nm --dynamic --undefined-only lib/liblithe.so lib/lithe/plugins/*.so", prefix)
    assert "__cxa_throw" in imported
    assert "__cxa_guard_acquire" not in imported


def test_plugin_page_examples(repository, shell, tmp_path):
    assert "[2, 2, 2, 6, 6, 6]" in run_page_examples(
        repository / "docs/plugins.md", shell, tmp_path
    )


def test_c_api_page_examples(repository, shell, tmp_path):
    output = run_page_examples(repository / "docs/c-api.md", shell, tmp_path)
    assert "0 2 0 4 0 6" in output
    assert "7 0 9" in output


def test_the_examples_from_the_command_line(shell, examples, directory):
    error = shell("lithe compile m.onnx -o m.lithe", directory, status=1)
    assert "com.example.Scale" in error
    assert "com.example.Above" in error
    shell(f"lithe compile m.onnx -o m.lithe --plugin-path {examples}", directory)
    run = "lithe run m.lithe --input x=x.npy -o y.npz"
    assert "no plugin defines com.example.Scale" in shell(run, directory, status=1)
    shell(f"LITHE_PLUGIN_PATH={examples} {run}", directory)
    check_outputs(np.load(directory / "y.npz"))


def test_the_examples_from_python(examples, directory):
    lithe.compile(
        directory / "m.onnx", directory / "m.lithe", target="host", plugin_path=[examples]
    )
    model = lithe.load(directory / "m.lithe", plugin_path=[examples])
    check_outputs(model.run({"x": X}))
    assert model.run({"x": X[:0]})["kept"].shape == (0,)


def test_embedded_plugins_need_no_plugin_path(shell, examples, directory):
    shell(f"lithe compile m.onnx -o m.lithe --plugin-path {examples} --embed-plugins", directory)
    shell("lithe run m.lithe --input x=x.npy -o y.npz", directory)
    check_outputs(np.load(directory / "y.npz"))


def test_a_plugin_is_upgraded_without_recompiling_unless_its_shapes_change(
    shell, examples, directory
):
    def run_with(old, new, status):
        (directory / "scale.c").write_text(
            (examples.parent / "scale.c").read_text().replace(old, new)
        )
        return shell(
            "cc -shared -fPIC $(pkg-config --cflags lithe) scale.c -o scale.so\n"
            f"lithe run m.lithe --input x=x.npy -o y.npz --plugin-path . --plugin-path {examples}",
            directory,
            status,
        )

    shell(f"lithe compile m.onnx -o m.lithe --plugin-path {examples}", directory)
    run_with("factor * x[i]", "2 * factor * x[i]", 0)
    check_outputs(np.load(directory / "y.npz"), factor=6)
    changed_shape = "(LitheDim[]){shapes->constant(shapes, 9), x->dims[1]});"
    assert "extent 9" in run_with("x->dims);", changed_shape, 1)


def test_installed_plugin_directory_is_searched(shell, tmp_path):
    (tmp_path / "m.lir").write_text(
        'entry main(x: string[n]) -> (y: bool[n]) { RegexFullMatch(x, pattern = "a+") }'
    )
    np.save(tmp_path / "x.npy", np.array(["aa", "ab"]))
    shell("lithe run m.lir --input x=x.npy -o y.npz", tmp_path)
    assert np.load(tmp_path / "y.npz")["y"].tolist() == [True, False]
    assert "moved/lib/lithe/plugins" in shell("lithe plugins", tmp_path)
