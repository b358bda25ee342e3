"""ONNX's node cases, through compile, serialize, load and run, at the suite's tolerances.

Each runs as generated, with every input dimension dynamic, and with every input a constant. The
second and third sweep run a fixed sample unless --full is given.

A case of a newer opset must be rejected. If it is also valid in MAX_OPSET, it runs in that opset.
"""

import re
import zlib

import numpy as np
import onnx
import onnxruntime
import pytest
from core.compiler.onnx.node_cases import CASES, MAX_OPSET
from onnx import numpy_helper
from onnx.reference import ReferenceEvaluator

import lithe
import lithe.backend

SAMPLE_ONE_IN = 8
BFLOAT16_RTOL = 2**-6  # as in onnx.backend.test.runner


def is_valid_in_max_opset(case):
    try:
        onnx.checker.check_model(case.copy_model(), full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError):
        return False
    return True


# Their expected values are one run of NumPy's generator. tests/plugins checks the distributions.
RANDOM = [name for name in CASES if name.startswith("test_bernoulli")] + [
    f"test_training_dropout{form}" for form in ("", "_default", "_default_mask", "_mask")
]
UNSUPPORTED_PREFIXES = (
    "test_adagrad",
    "test_adam",
    "test_ai_onnx_ml",
    "test_flexattention",
    "test_image_decoder",
    "test_momentum",
    "test_nesterov",
)
UNSUPPORTED = [
    name for name in CASES if name.startswith(UNSUPPORTED_PREFIXES) and "expanded" not in name
]
NEWER_OPSET = [name for name, case in CASES.items() if case.opset > MAX_OPSET]
SUPPORTED = sorted(CASES.keys() - {*RANDOM, *UNSUPPORTED, *NEWER_OPSET})
# Valid in MAX_OPSET too, where the operator has a different definition.
REDEFINED = re.compile(r"test_(hammingwindow(_symmetric)?|scatter(_elements|nd)_mean(_integer)?)")
RELABELED = [
    name
    for name in NEWER_OPSET
    if not REDEFINED.fullmatch(name) and is_valid_in_max_opset(CASES[name])
]
RUNNABLE = SUPPORTED + RELABELED


def compute_exact_inverse_dft(case):
    real, imaginary = np.moveaxis(case.inputs["x"].astype(np.float64), -1, 0)
    y = np.fft.ifft(real + 1j * imaginary, axis=1)
    return np.stack([y.real, y.imag], axis=-1).astype(np.float32)


def cast_with_wraparound(case):
    return next(iter(case.inputs.values())).astype(np.int8).astype(case.outputs[0].dtype)


def run_reference(case):
    return ReferenceEvaluator(case.model).run(None, case.inputs)[0]


def run_onnxruntime(case):
    return onnxruntime.InferenceSession(case.model.SerializeToString()).run(None, case.inputs)[0]


# Cases whose generated output does not follow from the specification, and the output to expect.
CORRECTION_BY_PATTERN = {
    # The output has rounding errors above the tolerance where the exact value is 0.
    r"test_dft_inverse(_opset19)?": compute_exact_inverse_dft,
    # The specification leaves an out-of-range float undefined, and ml_dtypes returns 0.
    r"test_cast(like)?_FLOAT(16)?_to_U?INT[24](_expanded)?": cast_with_wraparound,
    # The expansion rounds 1 + epsilon to 1, but the output is that of the exact LogSoftmax.
    r"test_logsoftmax_small_log_probability_float(32|64)_.*_expanded.*": run_reference,
    # The output counts the overhang of ceil_mode as padding, although `pads` is 0.
    r"test_averagepool_3d_dilations_large_count_include_pad_is_1_.*_True": run_onnxruntime,
}
CORRECTIONS = {
    name: correction
    for pattern, correction in CORRECTION_BY_PATTERN.items()
    for name in RUNNABLE
    if re.fullmatch(pattern, name)
}
# Small constants fold node by node, so this expansion rounds to float16 as the reference does.
CONSTANT_CORRECTIONS = CORRECTIONS | {
    name: run_reference
    for name in RUNNABLE
    if re.fullmatch(r"test_logsoftmax_small_log_probability_float16_.*_expanded.*", name)
}

# The lengths of these inputs decide a rank, or how many parameters an operator has.
PARAMETERS = {
    "AffineGrid": [1],
    "CenterCropPad": [1],
    "Col2Im": [1, 2],
    "ConstantOfShape": [0],
    "Expand": [1],
    "MaxUnpool": [2],
    "Pad": [1, 3],
    "Reshape": [1],
    "Resize": [1, 2, 3],
    "Slice": [1, 2, 3, 4],
    "Split": [1],
    "Squeeze": [1],
    "Tile": [1],
    "Unsqueeze": [1],
}


def assert_same(actual, expected, case):
    if isinstance(expected, list):
        for one, other in zip(actual, expected, strict=True):
            assert_same(one, other, case)
    elif expected is None:
        assert actual is None
    else:
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        if expected.dtype.kind in "Obiu":
            np.testing.assert_array_equal(actual, expected)
        else:
            upcast = actual.astype(np.float64), expected.astype(np.float64)
            rtol = max(case.rtol, BFLOAT16_RTOL) if expected.dtype.name == "bfloat16" else case.rtol
            np.testing.assert_allclose(*upcast, rtol=rtol, atol=case.atol)


def check_case(name, model, inputs, corrections=CORRECTIONS):
    case = CASES[name]
    expected = [corrections[name](case)] if name in corrections else case.outputs
    assert_same(list(lithe.backend.prepare(model, threads=1).run(inputs)), expected, case)


def find_parameter_inputs(name):
    """The names of the parameter inputs. An expanded case uses those of its single-node form."""
    names = set()
    for node in CASES.get(name.split("_expanded")[0], CASES[name]).model.graph.node:
        indices = [1] if node.op_type.startswith("Reduce") else PARAMETERS.get(node.op_type, [])
        names |= {node.input[k] for k in indices if k < len(node.input)}
    return names


def get_tensor_type(declared):
    kind = declared.WhichOneof("value")
    inner = getattr(declared, kind)
    return inner if kind == "tensor_type" else get_tensor_type(inner.elem_type)


def pytest_generate_tests(metafunc):
    if "sampled" in metafunc.fixturenames:
        step = 1 if metafunc.config.getoption("--full") else SAMPLE_ONE_IN
        metafunc.parametrize("sampled", [n for n in RUNNABLE if zlib.crc32(n.encode()) % step == 0])


def test_every_case_is_accounted_for():
    groups = CASES, SUPPORTED, UNSUPPORTED, RANDOM, NEWER_OPSET, RELABELED
    assert [len(group) for group in groups] == [2228, 1672, 35, 10, 511, 303]


@pytest.mark.parametrize("name", CORRECTIONS)
def test_each_correction_differs_from_the_generated_output(name):
    case = CASES[name]
    with pytest.raises(AssertionError):
        assert_same([CORRECTIONS[name](case)], case.outputs, case)


@pytest.mark.slow
@pytest.mark.parametrize("name", RUNNABLE)
def test_as_generated(name):
    case = CASES[name]
    check_case(name, case.copy_model(), case.inputs)


@pytest.mark.slow
def test_with_dynamic_dimensions(sampled):
    case = CASES[sampled]
    model = case.copy_model()
    parameters = find_parameter_inputs(sampled)
    indices = {n.input[1] for n in model.graph.node if n.op_type in ("GatherND", "ScatterND")}
    for declared in model.graph.input:
        dimensions = list(get_tensor_type(declared.type).shape.dim)
        if declared.name not in parameters:
            for dimension in dimensions[:-1] if declared.name in indices else dimensions:
                dimension.Clear()
    check_case(sampled, model, case.inputs)


def test_with_constant_inputs(sampled):
    case = CASES[sampled]
    model, inputs = case.copy_model(), dict(case.inputs)
    # ONNX has no constant sequences or optionals, so those stay inputs.
    for declared in model.graph.input:
        if declared.type.HasField("tensor_type"):
            constant = numpy_helper.from_array(inputs.pop(declared.name), declared.name)
            model.graph.initializer.append(constant)
    check_case(sampled, model, inputs, CONSTANT_CORRECTIONS)


@pytest.mark.parametrize("name", UNSUPPORTED)
def test_unsupported_operators_are_rejected(name):
    model = CASES[name].model
    with pytest.raises(
        lithe.Error, match=rf"unsupported operators:\n.*{model.graph.node[0].op_type}"
    ):
        lithe.backend.prepare(model)


def test_newer_opsets_are_rejected():
    for name in NEWER_OPSET:
        with pytest.raises(lithe.Error, match=f"opset {CASES[name].opset}, expected at most"):
            lithe.backend.prepare(CASES[name].model)


def test_the_docs_list_every_operator_of_onnx(repository):
    page = (repository / "docs/operators.md").read_text().split("### ")[1]
    oldest = {}
    for schema in onnx.defs.get_all_schemas_with_history():
        is_supported = schema.since_version <= MAX_OPSET and schema.name != "ImageDecoder"
        if is_supported and not schema.domain:
            oldest[schema.name] = min(schema.since_version, oldest.get(schema.name, 99))
    listed = {name: int(since) for name, since in re.findall(r"`(\w+)` (\d+)", page)}
    assert [name for name, since in oldest.items() if listed.get(name, 99) > max(since, 7)] == []
