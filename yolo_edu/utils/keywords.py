"""The "did you mean" of an unknown keyword, attribute or name."""

import sys
from collections.abc import Callable, Collection
from difflib import get_close_matches
from functools import wraps
from types import ModuleType
from typing import NoReturn

from yolo_edu.utils.errors import InputError

# Each line lists names for one thing, ours and other tools', which spelling alone does not connect.
SYNONYMS = (
    "confidence conf conf_thres conf_threshold confidence_threshold score_threshold threshold",
    "iou_threshold iou iou_thres nms_threshold",
    "max_detections max_det",
    "cfg size",
    "input_hw input_size imgsz img_size image_size size scale",
    "as_rows data pandas to_df to_pandas to_dataframe to_csv",
    "data dataset source image images",
    "model weights detector path filename checkpoint pretrained",
    "batch batch_size",
    "minutes time",
    "out output output_directory save_dir project folder",
    "overwrite exist_ok",
    "format to",
    "dynamic_batch dynamic",
    "device provider",
    "flips fliplr flipud",
    "boxes_xyxy boxes xyxy bbox box",
    "scores score conf confidence",
    "class_ids class_id cls labels",
    "classes class_names names",
    "draw plot render show",
    "save plot show",
    "as_dict json to_json tojson to_dict results_dict summary",
    "count_classes count counts",
    "crop_objects crop crops save_crop",
    "image orig_img orig_shape",
    "frame path",
    "name class_name label",
    "map50_95 map box",
    "label_images label annotate",
    "read_dataset detectiondataset",
    "evolve_recipe evolve tune",
    "check_dataset check",
    "convert_dataset convert",
)
# The call that replaces each of other tools' classes and methods.
CALLS = {
    "load load_model from_pretrained": '`yolo_edu.load_detector("best.pt")`',
    "predict detect detections stream infer track save save_txt": (
        "`detector(image)`, `detector.each(source)` or `yolo_edu.save_detections`"
    ),
    "to cuda device imgsz": '`yolo_edu.load_detector(model, device="cuda", scale=0.5)`',
    "val validate eval evaluate": "`yolo_edu.evaluate(model, data)`",
    "train fit": "`yolo_edu.train(data, weights=model)`",
    "export": '`yolo_edu.export_onnx(model, "model.onnx")`',
    "augment": "`yolo_edu.augment_dataset(data, output_directory, copies=4)`",
    "filter select": '`result["class name"]` or `result[result.scores > 0.5]`',
}


def format_suggestion(name: str, known_names: Collection[str]) -> str:
    """Return " Did you mean `x`?" for a synonym of `name` in `known_names`, or a similar name, or else ""."""
    groups = (group for group in map(str.split, SYNONYMS) if name.lower() in group)
    matches = [synonym for group in groups for synonym in group if synonym in known_names]
    by_lower_case = {known.lower(): known for known in known_names}
    matches += [by_lower_case[match] for match in get_close_matches(name.lower(), by_lower_case, 1, 0.65)]
    return f" Did you mean `{matches[0]}`?" if matches else ""


def format_call(name: str) -> str:
    """Return " Use `x`." if `name` is in `CALLS`, or else ""."""
    return "".join(f" Use {call}." for names, call in CALLS.items() if name.lower() in names.split())


def raise_unknown_attribute(instance: object, name: str, note: str = "") -> NoReturn:
    """Raise an `AttributeError` that names the right call or attribute. It serves as a `__getattr__`."""
    known_names = [] if name.startswith("_") else dir(instance)  # `dir` itself looks up `__dict__`
    advice = format_call(name) or format_suggestion(name, [known for known in known_names if known[0] != "_"])
    owner = instance.__name__ if isinstance(instance, ModuleType) else type(instance).__name__
    raise AttributeError(f"`{owner}` has no attribute `{name}`.{advice}{note}", name=None)  # one suggestion


def reject_module_calls(module_name: str) -> None:
    """Make a call such as `yolo_edu.load(...)`, which names a submodule, raise with the right call."""

    class Module(ModuleType):
        def __call__(self, *_arguments: object, **_keywords: object) -> NoReturn:
            advice = format_call(module_name.removeprefix("yolo_edu."))
            raise TypeError(f"`{module_name}` is a module, not a function.{advice}")

    sys.modules[module_name].__class__ = Module


def suggest_keywords[**Parameters, Output](
    function: Callable[Parameters, Output],
) -> Callable[Parameters, Output]:
    """Make `function`, which has no `**kwargs`, raise an `InputError` with advice for an unknown keyword."""
    code = function.__code__  # unlike `inspect.signature`, it does not evaluate the annotations
    names = [name for name in code.co_varnames[: code.co_argcount + code.co_kwonlyargcount] if name != "self"]

    @wraps(function)
    def call_checked(*arguments: Parameters.args, **keywords: Parameters.kwargs) -> Output:
        for keyword in keywords:
            if keyword not in names:
                raise InputError(
                    f"`{function.__qualname__.removesuffix('.__call__')}` has no keyword `{keyword}`."
                    f"{format_suggestion(keyword, names) or format_call(keyword)} "
                    f"It takes {', '.join(names)}."
                )
        return function(*arguments, **keywords)

    return call_checked
