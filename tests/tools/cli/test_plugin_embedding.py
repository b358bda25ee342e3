"""--embed-plugins embeds one build of each plugin for each architecture of the targets."""

import json
import shutil
import struct

import onnx
import pytest

MODEL = """<ir_version: 10, opset_import: ["": 21, "com.example": 1]>
main (float[n] x) => (float[n] y) { y = com.example.Scale<factor = 3.0>(x) }"""
EM_AARCH64 = 183


@pytest.fixture(autouse=True)
def _plugin_directories(build_dir, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(onnx.parser.parse_model(MODEL), "m.onnx")
    shutil.copytree(build_dir / "tests/example_plugins", "host")
    (tmp_path / "arm").mkdir()


@pytest.fixture
def add_arm_build(tmp_path):
    """Copies a host plugin with e_machine set to AArch64. The compiler never runs such a file."""

    def add(path, source="libscale.so"):
        image = bytearray((tmp_path / "host" / source).read_bytes())
        struct.pack_into("<H", image, 18, EM_AARCH64)
        (tmp_path / path).write_bytes(image)
        return image

    return add


def compile_model(cli, targets, status=0):
    options = ["--plugin-path", "arm", "--plugin-path", "host", "--compress", "none"]
    options += ["--embed-plugins", "--target", targets]
    return cli("compile", "m.onnx", "-o", "m.lithe", *options, status=status)


@pytest.mark.parametrize("path", ["arm/libscale.so", "arm/other.so", "host/libscale.arm.so"])
@pytest.mark.parametrize("targets", ["host", "aarch64,aarch64-dot", "aarch64,x86-64-v2,host"])
def test_one_build_is_embedded_per_architecture(cli, tmp_path, add_arm_build, path, targets):
    arm_image, host_image = add_arm_build(path), (tmp_path / "host/libscale.so").read_bytes()
    add_arm_build("arm/libabove.so", source="libabove.so")
    compile_model(cli, targets)
    artifact = (tmp_path / "m.lithe").read_bytes()
    expected_counts = ["host" in targets, "aarch64" in targets]
    assert [artifact.count(host_image), artifact.count(arm_image)] == expected_counts
    report = json.loads(cli("inspect", "m.lithe", "--json").stdout)
    assert len(report["embedded_plugins"]) == sum(expected_counts)
    if "host" in targets:
        assert "[3, 6]" in cli("run", "m.lithe", "--input", "[1, 2]").stdout


@pytest.mark.parametrize("targets", ["aarch64", "host,aarch64"])
def test_target_without_build_is_rejected(cli, tmp_path, add_arm_build, targets):
    add_arm_build("arm/libscale.so", source="libabove.so")
    error = compile_model(cli, targets, status=1).stderr
    assert "libscale.so' for target aarch64: the plugin path has no aarch64 build" in error
    assert not (tmp_path / "m.lithe").exists()


def test_file_name_selects_among_several_builds(cli, add_arm_build):
    add_arm_build("arm/a.so")
    add_arm_build("arm/b.so")
    assert "b.so' may be the aarch64 build" in compile_model(cli, "aarch64", status=1).stderr
    add_arm_build("arm/libscale.so")
    compile_model(cli, "aarch64")
    assert "libscale.so (aarch64)" in cli("inspect", "m.lithe").stdout
