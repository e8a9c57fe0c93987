"""The parts of a `Detector`: image sources, results, model metadata and ONNX sessions. No torch."""

from typing import Literal

Provider = Literal["cpu", "cuda", "openvino", "openvino-bf16"]  # of ONNX Runtime; see providers.py
