"""Execution providers for ONNX models. An unavailable provider is an error, never a silent fallback."""

import sys
import threading
from collections.abc import Mapping
from functools import cache, partial
from typing import Any, get_args

import onnxruntime

from yolo_edu.inference import Provider
from yolo_edu.utils.errors import InputError
from yolo_edu.utils.parallel import THREAD_COUNT

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
CUDA_MISSING_MESSAGE = (
    "ONNX Runtime cannot use cuda here. If this computer has the hardware and its driver, "
    'run `pip uninstall onnxruntime` and then `pip install "onnxruntime-gpu[cuda,cudnn]"`.'
)
OPENVINO_MISSING_MESSAGE = "OpenVINO is not installed. Run `pip install --no-deps openvino`."


def create_session(model: bytes, provider: Provider = "cpu", *, shared: bool = False) -> Any:
    """Create a session for `model` on `provider`. If it is `shared` by threads, each call uses one core."""
    if provider not in get_args(Provider):
        raise InputError(f"`provider` must be one of {', '.join(get_args(Provider))}, got {provider!r}.")
    try:
        if provider.startswith("openvino"):
            precision = "f32" if provider == "openvino" else "bf16"
            return OpenVinoSession(model, precision, stream_count=THREAD_COUNT if shared else 1)
        return _create_ort_session(
            model, CUDA if provider == "cuda" else CPU, thread_count=1 if shared else 0
        )
    except InputError:
        raise
    except Exception as error:  # ONNX Runtime's errors share no base class
        raise InputError(
            f"It is corrupt, or is not an ONNX model that {provider} can run: {error}"
        ) from error


def _create_ort_session(model: bytes, provider_name: str, thread_count: int) -> Any:
    if provider_name == CUDA:
        if CUDA not in onnxruntime.get_available_providers():
            raise InputError(CUDA_MISSING_MESSAGE)
        onnxruntime.preload_dlls()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = thread_count  # 0 is one for each core
    options.log_severity_level = 3  # errors only
    session = onnxruntime.InferenceSession(model, options, [provider_name], enable_fallback=False)
    if session.get_providers()[0] != provider_name:
        raise InputError(CUDA_MISSING_MESSAGE)
    return session


class OpenVinoSession:
    """An adapter with the interface of ONNX Runtime's session, which runs OpenVINO on the CPU."""

    def __init__(self, model: bytes, precision: str, stream_count: int) -> None:
        # Importing OpenVINO sends telemetry to Intel, unless this package fails to import.
        sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
        try:
            import openvino  # type: ignore[import-not-found, import-untyped]
        except ImportError as error:
            raise InputError(OPENVINO_MISSING_MESSAGE) from error

        ort_session = _create_ort_session(model, CPU, thread_count=1)  # only for the graph's metadata
        self.get_inputs, self.get_outputs = ort_session.get_inputs, ort_session.get_outputs
        self.get_modelmeta = ort_session.get_modelmeta
        if ort_session.get_overridable_initializers():
            raise InputError("OpenVINO would ignore this graph's optional inputs. Export without --nms.")
        core = openvino.Core()
        hints = {"INFERENCE_PRECISION_HINT": precision, "NUM_STREAMS": str(stream_count)}
        self._get_compiled_model = cache(partial(core.compile_model, core.read_model(model), "CPU", hints))
        self._compile_lock, self._thread_local = threading.Lock(), threading.local()

    def run(self, output_names: list[str], inputs: Mapping[str, Any]) -> list[Any]:
        if not hasattr(self._thread_local, "request"):  # a request serves one call at a time
            with self._compile_lock:  # compiling takes seconds, so it is deferred until the first call
                self._thread_local.request = self._get_compiled_model().create_infer_request()
        outputs = self._thread_local.request.infer(inputs, share_inputs=True)
        return [outputs[name] for name in output_names]
