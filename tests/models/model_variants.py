"""The variants in which transformer encoders are published, created by ONNX Runtime's tools."""

import onnx


def convert_to_float16(source, path):
    from onnxruntime.transformers.onnx_model import OnnxModel

    model = OnnxModel(onnx.load(source))
    model.convert_float_to_float16(keep_io_types=True, use_symbolic_shape_infer=False)
    model.save_model_to_file(str(path))


def quantize_to_int4(source, path):
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    quantizer = MatMulNBitsQuantizer(onnx.load(source), block_size=32, is_symmetric=True)
    quantizer.process()
    quantizer.model.save_model_to_file(str(path))


def fuse_operators(source, path):
    """Introduces Attention, SkipLayerNormalization and other com.microsoft operators."""
    from onnxruntime.transformers.optimizer import optimize_by_fusion

    optimize_by_fusion(onnx.load(source), "bert", 12, 384).save_model_to_file(str(path))
