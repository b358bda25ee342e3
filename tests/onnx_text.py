"""Small ONNX models for tests, written in ONNX's text syntax."""

import onnx.parser


def parse_graph(graph, opset=21):
    """`graph` is a signature and a body, such as "(float[n] x) => (float[n] y) { y = Abs(x) }"."""
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}]> main {graph}')


def make_identity(value_type, opset=21):
    return parse_graph(f"({value_type} x) => ({value_type} y) {{ y = Identity(x) }}", opset)


AFFINE = """(float[batch, 3] x, float[3] bias) => (float[batch, 3] sum, float[batch, 3] doubled) {
  doubled = Add(x, x)
  sum = Add(doubled, bias)
}"""

# Runs in time proportional to `trip_count`.
SPIN = """(int64 trip_count, float[n] x) => (float[n] y) {
  y = Loop(trip_count, , x) <body = body (int64 i, bool go, float[n] a) => (bool more, float[n] b) {
    more = Identity(go)
    b = Cos(a)
  }>
}"""
