"""The list of passes: each one's effect, and printing and resuming after each one."""

import re

import pytest
from core.compiler.optimization_cases import CASES, QUANTIZED_MATMUL

EMPTY_PROGRAM = "entry main(x: float32[n]) -> float32[n] { x }"


def list_passes(cli, tmp_path, option):
    """The names that the error for an unknown pass offers."""
    (tmp_path / "m.lir").write_text(EMPTY_PROGRAM)
    error = cli("compile", tmp_path / "m.lir", "-o", tmp_path / "m", option, "?", status=1).stderr
    return error.partition("expected one of ")[2].strip().split(", ")


def get_kernel_libraries(compilation):
    """The contents of the files that `--kernels external` wrote, by target."""
    return {path.name: path.read_bytes() for path in compilation.path.parent.glob("*.so")}


def test_every_optimization_has_a_case(cli, tmp_path):
    assert list_passes(cli, tmp_path, "--disable-pass") == list(CASES)


def test_every_pass_is_documented(cli, tmp_path, repository):
    page = (repository / "docs/architecture.md").read_text().partition("## Passes")[2]
    documented = re.findall(r"^\| `([\w-]+)` \|", page.partition("\n## ")[0], re.MULTILINE)
    assert ["import", *documented] == list_passes(cli, tmp_path, "--print-after")


@pytest.mark.parametrize("name", CASES)
def test_optimization_applies_unless_disabled(compile_program, name):
    case = CASES[name]
    enabled = compile_program(case.model, after=name).assert_matches_onnxruntime()
    assert case.is_optimized(enabled.ir)
    disabled = compile_program(case.model, "--disable-pass", name, after=name)
    assert not case.is_optimized(disabled.assert_matches_onnxruntime().ir)


@pytest.mark.parametrize("name", CASES)
def test_printed_ir_compiles_to_the_same_kernels(compile_program, name):
    for after in name, "outline":
        original = compile_program(CASES[name].model, "--kernels", "external", after=after)
        resumed = compile_program(original.ir, "--kernels", "external", after=after)
        assert resumed.ir == original.ir
        assert get_kernel_libraries(resumed) == get_kernel_libraries(original) != {}


@pytest.mark.slow
def test_int8_matmul_keeps_its_microkernels_after_any_pass(cli, tmp_path, compile_program):
    options = {"target": "x86-64-v3,x86-64-v3-vnni,aarch64,aarch64-dot"}
    for after in list_passes(cli, tmp_path, "--print-after"):
        original = compile_program(
            QUANTIZED_MATMUL, "--kernels", "external", after=after, **options
        )
        resumed = compile_program(original.ir, "--kernels", "external", **options)
        assert len(get_kernel_libraries(original)) == 4
        assert get_kernel_libraries(resumed) == get_kernel_libraries(original), after
