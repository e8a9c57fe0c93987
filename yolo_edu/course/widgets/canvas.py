"""Blitting: a figure's axes, ticks and legends are rendered once, and only the other artists per frame."""

from collections.abc import Sequence

import cv2
import numpy as np
import PIL.Image
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from yolo_edu.images import Image
from yolo_edu.ops.letterbox import resize_image


class BlitCanvas:
    """Cache the current content of `figure` as a background. Artists added later last for one frame.

    Set the axes' limits first. Titles may change between frames, but the layout is not recomputed.
    """

    def __init__(self, figure: Figure) -> None:
        self.figure, self.canvas = figure, FigureCanvasAgg(figure)
        figure.set_dpi(100)
        figure.draw_without_rendering()
        figure.set_layout_engine("none")
        for axes in figure.axes:
            axes.set_autoscale_on(False)
            axes.title.set_animated(True)  # excluded from the background
        self.canvas.draw()
        self.background = self.canvas.copy_from_bbox(figure.bbox)
        self.static_artists = {artist for axes in figure.axes for artist in axes.get_children()}

    def render_frame(self) -> PIL.Image.Image:
        """Render the background and the artists added since the last frame, then remove them."""
        self.canvas.restore_region(self.background)
        for axes in self.figure.axes:
            new_artists = [artist for artist in axes.get_children() if artist not in self.static_artists]
            for artist in sorted(new_artists, key=lambda artist: artist.get_zorder()):
                axes.draw_artist(artist)
            for artist in new_artists:  # a caption's position depends on the other captions
                artist.remove()
            axes.draw_artist(axes.title)
        return PIL.Image.fromarray(np.asarray(self.canvas.buffer_rgba())).convert("RGB")


def configure_image_axes(axes: Axes, size: float, title: str = " ") -> None:
    """Make `axes` a square of `size` pixels, with no axis lines and with y pointing down."""
    axes.set(xlim=(0, size), ylim=(size, 0), aspect="equal", title=title)
    axes.set_axis_off()


def paste_image(
    axes: Axes, image: Image, box_xyxy: Sequence[float] | None = None, *, nearest: bool = False
) -> None:
    """Draw `image` in `box_xyxy`, by default at its own size. `nearest` selects nearest-neighbor scaling.

    The image is resized with OpenCV, which is much faster than matplotlib's resampling.
    """
    left, top, right, bottom = box_xyxy or (0, 0, image.shape[1], image.shape[0])
    corners = axes.transData.transform([(left, top), (right, bottom)])
    width, height = (max(1, round(length)) for length in np.ptp(corners, axis=0))
    if nearest:
        image = np.asarray(cv2.resize(image, (width, height), interpolation=cv2.INTER_NEAREST_EXACT))
    else:
        image = resize_image(np.ascontiguousarray(image), (height, width))
    axes.imshow(image, extent=(left, right, bottom, top), interpolation="nearest")
