"""The matplotlib style of every figure, and functions that plot images and boxes in it."""

from collections.abc import Sequence
from typing import Any, cast

import matplotlib as mpl
import numpy as np
from cycler import cycler
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.patches import Patch, Rectangle
from matplotlib.text import Text
from matplotlib.transforms import Affine2D

from yolo_edu.images import Image
from yolo_edu.inference.drawing import place_captions
from yolo_edu.utils.arrays import Floats, Ints
from yolo_edu.utils.palette import BLUE, COLORS, ORANGE, get_class_color

STYLE: dict[Any, Any] = {
    "axes.prop_cycle": cycler(color=COLORS),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 11,
    "figure.constrained_layout.use": True,
    "figure.facecolor": "white",  # readable in a dark theme too
    "font.size": 10,
    "grid.color": "#E5E5E5",
    "image.cmap": "cividis",
    "legend.frameon": False,
    "lines.linewidth": 2,
}
CAPTION_PADDING = 1  # points
# matplotlib's own font has no Chinese, Japanese or Korean. These come with Windows, macOS and Linux.
CJK_FONTS = ("Microsoft YaHei", "Malgun Gothic", "Arial Unicode MS", "Hiragino Sans GB", "Noto Sans CJK JP")


def get_literal_text_options() -> dict[str, Any]:
    """Return `Text` options for user-provided text: fonts for any script, and no parsing of `$` as math."""
    installed = fontManager.get_font_names()
    return {
        "family": ["DejaVu Sans", *(font for font in CJK_FONTS if font in installed)],
        "parse_math": False,
    }


def subplots(
    rows: int = 1, columns: int = 1, *, size: tuple[float, float] = (8, 3.5), **options: Any
) -> tuple[Figure, Any]:
    """Like `pyplot.subplots`, with `STYLE` and no window. `size` is (width, height) in inches."""
    mpl.rcParams.update(STYLE)
    figure = Figure(figsize=size)
    return figure, figure.subplots(rows, columns, **options)


def plot_image(axes: Axes, image: Image, title: str = "", *, ticks: bool = False) -> None:
    """Show `image` with its top-left corner at (0, 0), as in box coordinates. `imshow` uses -0.5."""
    height, width = image.shape[:2]
    axes.imshow(image, extent=(0, width, height, 0))
    axes.set_title(title, **get_literal_text_options())
    if not ticks:
        axes.set_axis_off()


def plot_box(
    axes: Axes,
    box_xyxy: Floats | Sequence[float],
    caption: str = "",
    color: str = ORANGE,
    **line_options: Any,
) -> None:
    """Outline one box, with a `caption` that covers no other. `line_options` go to `Rectangle`."""
    left, top, right, bottom = map(float, box_xyxy)
    options: dict[str, Any] = {"fill": False, "color": color, "linewidth": 1.8} | line_options
    outline = axes.add_patch(Rectangle((left, top), right - left, bottom - top, **options))
    if caption:
        background = {"facecolor": color, "linewidth": 0, "pad": CAPTION_PADDING}
        text_color = "white" if color in (BLUE, "black") else "black"
        text = Caption(left, top, caption, size=8, color=text_color, va="top", bbox=background)
        text.set(in_layout=False, **get_literal_text_options())
        text.outline = outline
        axes.add_artist(text)


class Caption(Text):
    """A box's caption. It is positioned when it is drawn, since only then is its size on the axes known."""

    outline: Patch
    has_room: bool | None = None  # None until it is positioned

    def draw(self, renderer: RendererBase) -> None:
        axes = cast(Axes, self.axes)
        captions = (text for text in axes.texts if isinstance(text, Caption) and text.get_visible())
        if self.has_room is None or self is next(captions, None):
            _position_captions(axes, renderer)
        if self.has_room:
            super().draw(renderer)


def _position_captions(axes: Axes, renderer: RendererBase) -> None:
    """Apply `place_captions`, in whole display units from the top-left corner of `axes`."""
    captions = [text for text in axes.texts if isinstance(text, Caption) and text.get_visible()]
    to_canvas = Affine2D().translate(-axes.bbox.xmin, -axes.bbox.ymax).scale(1, -1)
    outlines = [caption.outline.get_window_extent(renderer).transformed(to_canvas) for caption in captions]
    corners = np.nan_to_num([(*outline.min, *outline.max) for outline in outlines], nan=-1)  # -1 is outside
    boxes_xyxy = corners.clip(-1e6, 1e6).round().astype(int)
    padding = np.asarray(renderer.points_to_pixels(CAPTION_PADDING))
    sizes_wh = np.ceil([caption.get_window_extent(renderer).size + 2 * padding for caption in captions])
    canvas_hw = np.ceil(axes.bbox.size[::-1]).astype(int).tolist()
    positions = place_captions(boxes_xyxy.tolist(), sizes_wh.astype(int).tolist(), canvas_hw)
    for index, caption in enumerate(captions):
        caption.has_room = index in positions
        caption.set(transform=to_canvas.inverted(), position=padding + positions.get(index, (0, 0)))


def plot_boxes(
    axes: Axes, boxes_xyxy: Floats, class_ids: Ints, names: Sequence[str] = (), scores: Floats | None = None
) -> None:
    """Outline boxes in their class colors, with captions if `names` or `scores` are given."""
    for index, (box, class_id) in enumerate(zip(boxes_xyxy, class_ids, strict=True)):
        name = names[class_id] if names else ""
        score = "" if scores is None else f"{scores[index]:.2f}"
        plot_box(axes, box, f"{name} {score}".strip(), get_class_color(class_id))
