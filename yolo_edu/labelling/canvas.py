"""The drawing area: jupyter-bbox-widget, showing an upright, screen-sized copy of one image."""

import io
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import PIL.Image
from jupyter_bbox_widget import BBoxWidget
from traitlets import List, Unicode

from yolo_edu.formats.sidecars import Box
from yolo_edu.images import read_header, read_image
from yolo_edu.ops.boxes import clip_boxes

MIN_PREVIEW_SIDE, MAX_PREVIEW_SIDE = 1000, 2048  # pixels, of the longer side
MIN_BOX_SIDE = 3  # preview pixels: a smaller new box is an accidental click


class Preview(NamedTuple):
    jpeg: bytes
    width: int  # of the upright original
    height: int
    scale: float  # preview pixels per pixel of the original


def render_preview(path: Path) -> Preview:
    """Encode the image without its EXIF tags, so that the browser cannot rotate it a second time."""
    (width, height, *_), image = read_header(path), PIL.Image.fromarray(read_image(path, MIN_PREVIEW_SIDE))
    scale = min(max(*image.size, MIN_PREVIEW_SIDE), MAX_PREVIEW_SIDE) / max(width, height)
    size, buffer = (max(1, round(scale * width)), max(1, round(scale * height))), io.BytesIO()
    image.resize(size, PIL.Image.Resampling.BILINEAR).save(buffer, "JPEG", quality=85)
    return Preview(buffer.getvalue(), width, height, scale)


def convert_to_rectangles(boxes: list[Box], preview: Preview) -> list[dict[str, Any]]:
    """Return `boxes` in the browser's layout. It passes the extra keys back unchanged."""
    rectangles = []
    for box in boxes:
        left, top, right, bottom = (preview.scale * edge for edge in box.xyxy)
        geometry = {"x": left, "y": top, "width": right - left, "height": bottom - top}
        rectangles.append(geometry | {"label": box.name, "flags": [box.difficult, box.crowd]})
    return rectangles


def convert_to_boxes(rectangles: list[dict[str, Any]], preview: Preview) -> list[Box]:
    """Invert `convert_to_rectangles`, and clip the boxes to the image."""
    boxes = []
    for rectangle in rectangles:
        x, y, width, height = (rectangle[key] for key in ("x", "y", "width", "height"))
        xyxy = np.array([x, y, x + width, y + height]) / preview.scale
        xyxy = clip_boxes(xyxy, width=preview.width, height=preview.height).round(2)
        is_click = "flags" not in rectangle and min(width, height) < MIN_BOX_SIDE
        if (xyxy[2:] > xyxy[:2]).all() and not is_click:
            boxes.append(Box(rectangle["label"], tuple(xyxy.tolist()), *rectangle.get("flags", ())))
    return boxes


class BoxCanvas(BBoxWidget):  # type: ignore[misc]
    """Passes the browser's messages ("edit", "submit", "skip") to `on_message`. canvas.js sends them."""

    _esm = f"const SOURCE = {json.dumps(str(BBoxWidget._esm))};\n"
    _esm += Path(__file__).with_name("canvas.js").read_text("utf-8")
    _css = str(BBoxWidget._css) + Path(__file__).with_name("canvas.css").read_text("utf-8")
    path = Unicode().tag(sync=True)
    bboxes = List[Any]().tag(sync=True, echo_update=False)

    def __init__(self, names: list[str], on_message: Callable[[dict[str, Any]], None]) -> None:
        super().__init__(classes=names)
        self._on_message = on_message

    def _handle_custom_msg(self, message: dict[str, Any], _buffers: object) -> None:
        if message["path"] == self.path:  # a reloaded page starts from the kernel's state
            self.set_state({"bboxes": message["rectangles"]})
        self._on_message(message)

    def show_image(self, path: Path, preview: Preview, boxes: list[Box]) -> None:
        with self.hold_sync():  # one message, so that the browser never pairs an image with another's boxes
            self.bboxes, self.selected_index = [None], -2  # only changes are sent, and the browser may differ
            self.bboxes, self.selected_index = convert_to_rectangles(boxes, preview), -1
            self.path, self.image_bytes = str(path), preview.jpeg
