"""Downloads the workloads and benchmarks Lithe on them against ONNX Runtime and OpenVINO."""

import os
import sys

# ONNX Runtime and OpenVINO send telemetry unless it is disabled before they are imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
