"""A detector's input sources: a file, an array, a PIL image, a directory, a video or a camera."""

import logging
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import cv2
import numpy as np
import PIL.Image
from numpy.typing import NDArray

from yolo_edu.images import Image, convert_pil_image, read_header, read_image
from yolo_edu.images.bit_depth import convert_to_uint8
from yolo_edu.images.decoders import IMAGE_SUFFIXES
from yolo_edu.images.frames import list_frame_indices, read_frame_rate, read_frames
from yolo_edu.images.search import UNSUPPORTED_SUFFIXES, find_files, find_images
from yolo_edu.utils.errors import InputError
from yolo_edu.utils.files.manifest import Manifest

logger = logging.getLogger(__name__)

VIDEO_SUFFIXES = frozenset(  # a file with another suffix is identified by its contents
    ".3gp .avi .flv .m2ts .m4v .mjpeg .mjpg .mkv .mov .mp4 .mpeg .mpg .mts .ts .webm .wmv".split()  # noqa: SIM905
)
MULTI_FRAME_SUFFIXES = frozenset({".avif", ".gif", ".png", ".tif", ".tiff", ".webp"})
# The formats for which FFmpeg opens other files or URLs: concat, HLS, DASH, SDP, IMF and VobSub.
PLAYLIST_SIGNATURES = (
    b"ffconcat version",
    b"#extm3u",
    b"dash:profile",
    b"c=in ip",
    b"compositionplaylist",
    b"# vobsub",
)
PROBE_BYTES = 2**20  # FFmpeg identifies a format from at most this many
DEFAULT_FPS = 30.0  # for a source that reports no frame rate


@dataclass(frozen=True, eq=False)
class Frame:
    """One image of a source. A file is decoded lazily by `read`, which any thread may call."""

    path: Path
    index: int | None = None  # its index in a video, an animation or a multi-page file
    pixels: Image | None = field(default=None, repr=False)

    def read(self) -> Image:
        if self.pixels is not None:
            return self.pixels
        if self.index is None:
            return read_image(self.path)
        (pixels,) = read_frames(self.path, [self.index])
        return pixels

    @property
    def file_name(self) -> str:
        """The image's file name, or a generated one for a frame of a multi-frame file."""
        return self.path.name if self.index is None else f"{self.path.stem}-{self.index:06}.jpg"


@dataclass(frozen=True)
class Source:
    """A sequence of frames, as `open_source` returns it."""

    path: Path
    frames: Iterable[Frame]
    frame_count: int | None  # None for a camera
    fps: float | None = None  # None for still images


class ImageFrames:
    """Every frame of the image files at `paths`. Can be iterated more than once."""

    def __init__(self, paths: list[Path]) -> None:
        self.indices = {path: [0] for path in paths}
        for path in paths:
            if len(paths) == 1 or path.suffix.lower() in MULTI_FRAME_SUFFIXES:
                with suppress(InputError):  # `Frame.read` reports it
                    self.indices[path] = list_frame_indices(path)

    def __len__(self) -> int:
        return sum(map(len, self.indices.values()))

    def __iter__(self) -> Iterator[Frame]:
        for path, indices in self.indices.items():
            if len(indices) == 1:
                yield Frame(path)
                continue
            images = read_frames(path, indices)
            for index in indices:
                try:
                    pixels = next(images, None)
                except InputError:  # `Frame.read` reports it, so that later files are still processed
                    pixels = None
                yield Frame(path, index, pixels)


ChannelOrder = Literal["rgb", "bgr"]
SourceInput = Path | str | int | list[Any] | Iterator[Any]
ImageInput = Frame | Image | PIL.Image.Image | Path | str


def convert_to_frame(image: ImageInput, channels: ChannelOrder | None = None) -> Frame:
    """Wrap `image` in a `Frame`. `channels` is the channel order of a color array."""
    if isinstance(image, Frame):
        return image
    if isinstance(image, Path | str):
        if Path(image).is_dir() or is_video(Path(image)):
            raise InputError(f"{image} holds many images. Use `for result in detector.each(...)`.")
        if len(ImageFrames([Path(image)])) > 1:
            logger.warning("%s: only the first frame is used. `detector.each(...)` uses all.", image)
        return Frame(Path(image))
    pixels = (
        convert_pil_image(image)
        if isinstance(image, PIL.Image.Image)
        else convert_to_rgb(np.asarray(image), channels)
    )
    return Frame(Path("image"), pixels=pixels)


def convert_to_rgb(pixels: NDArray[Any], channels: ChannelOrder | None) -> Image:
    """Convert `pixels` to an `Image`. Color requires `channels`, as a wrong order silently loses accuracy."""
    has_image_shape = pixels.ndim >= 2 and pixels.shape[2:] in ((), (3,)) and pixels.size
    if pixels.dtype.kind not in "uif" or not has_image_shape:
        raise InputError(
            f"`image` must be numeric, of shape (height, width[, 3]), got {pixels.dtype} {pixels.shape}."
        )
    if pixels.dtype != np.uint8:
        pixels = convert_to_uint8(pixels)
    if pixels.ndim == 2:
        return np.asarray(cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB))
    if channels == "bgr":
        return np.asarray(cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB))
    if channels == "rgb" or (channels is None and np.array_equal(pixels[..., 0], pixels[..., 2])):
        return pixels
    raise InputError(
        f'`channels` must be "rgb" or "bgr" for a color array, got {channels!r}. Pass channels="bgr" if '
        'OpenCV read it, and channels="rgb" if Pillow, Matplotlib or yolo_edu did.'
    )


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES


def open_source(source: SourceInput) -> Source:
    """Open an image, a list of images, a video, a directory (recursively), or a camera by its index."""
    if isinstance(source, int):
        return _wrap_capture(cv2.VideoCapture(source), Path(f"camera-{source}"), is_camera=True)
    if isinstance(source, list | tuple | Iterator):
        return _open_images(list(source))
    if not (path := Path(source)).exists():
        raise InputError(f"There is no image, video or directory at {path}.")
    if not path.is_dir():
        return _open_file(path)
    if video_count := sum(map(is_video, find_files(path))):
        logger.warning("%s: %d videos were left out. Pass each as a separate source.", path, video_count)
    if not (paths := find_images(path)):
        raise InputError(f"There are no images in {path}.")
    frames = ImageFrames(_exclude_drawn_images(path, paths) or paths)
    return Source(path, frames, len(frames))


def _open_images(items: list[Any]) -> Source:
    """Open a list of image files. The source's path is their common directory."""
    for item in items or [items]:
        if not isinstance(item, Path | str) or not Path(item).is_file() or is_video(Path(item)):
            raise InputError(f"A list as `source` must hold paths of image files, got {item!r:.100}.")
    paths = [Path(os.path.abspath(item)) for item in items]  # noqa: PTH100 (keeps symbolic links)
    if len(drives := {path.anchor.lower() for path in paths}) > 1:
        raise InputError(f"The images of `source` must be on one drive, got {sorted(drives)}.")
    frames = ImageFrames(paths)
    return Source(Path(os.path.commonpath(path.parent for path in paths)), frames, len(frames))


def _exclude_drawn_images(root: Path, paths: list[Path]) -> list[Path]:
    """Return `paths`, without the files that an earlier `detect` wrote below `root`."""
    directories = {path.parent for path in paths}
    directories |= {
        parent for child in directories for parent in child.parents if parent.is_relative_to(root)
    }
    output_paths = {
        directory / name for directory in directories for name in Manifest(directory, "detect").checksums
    }
    return [path for path in paths if path not in output_paths]


def _open_file(path: Path) -> Source:
    """Open `path` as an image if Pillow identifies it, and otherwise as a video."""
    if is_video(path):
        return _open_video(path)
    try:
        read_header(path)
    except InputError:
        if path.suffix.lower() not in IMAGE_SUFFIXES | UNSUPPORTED_SUFFIXES:
            return _open_video(path)
        with suppress(InputError):  # an MP4 file named .gif, for example, but not a corrupt image
            if (video := _open_video(path)).frame_count not in (0, 1):
                return video
    frames = ImageFrames([path])
    return Source(path, frames, len(frames), read_frame_rate(path) if len(frames) > 1 else None)


def _open_video(path: Path) -> Source:
    """Open `path` with FFmpeg, unless it refers to other files. An absolute path is never parsed as a URL."""
    try:
        with path.open("rb") as file:
            header = file.read(PROBE_BYTES).lower()
    except OSError as error:
        raise InputError(f"{path} cannot be opened: {error.strerror}.") from error
    if any(signature in header for signature in PLAYLIST_SIGNATURES):
        raise InputError(f"{path} is a playlist, which refers to other files or URLs. Pass a video file.")
    absolute_path = path.resolve()
    if re.search(r"%\d*d", str(absolute_path)) and not is_video(absolute_path):
        raise InputError(f"{absolute_path} contains %d, which FFmpeg expands to other file names. Rename it.")
    capture = cv2.VideoCapture(str(absolute_path), cv2.CAP_FFMPEG)
    if capture.get(cv2.CAP_PROP_FOURCC) == cv2.VideoWriter.fourcc(*"ansi"):  # FFmpeg renders text as video
        capture.release()
    return _wrap_capture(capture, path, is_camera=False)


def _wrap_capture(capture: cv2.VideoCapture, path: Path, *, is_camera: bool) -> Source:
    if not capture.isOpened():
        causes = (
            "missing, in use, or blocked by the system"
            if is_camera
            else "corrupt, or is not a video or an image"
        )
        raise InputError(f"{path} cannot be opened: it is {causes}.")
    frame_count = None if is_camera else max(0, int(capture.get(cv2.CAP_PROP_FRAME_COUNT)))
    fps = fps if (fps := capture.get(cv2.CAP_PROP_FPS)) > 0 else DEFAULT_FPS

    def generate_frames() -> Iterator[Frame]:
        index = 0
        try:
            while (pixels := capture.read()[1]) is not None:
                yield Frame(path, index, convert_to_rgb(np.asarray(pixels), "bgr"))
                index += 1
        finally:
            capture.release()
        if not index:
            raise InputError(f"{path} gave no frames. If it is a video, save it as H.264.")
        if frame_count is None or index < frame_count - 1:  # some containers only estimate the count
            logger.warning("%s ended early, after %d frames.", path, index)

    return Source(path, generate_frames(), frame_count, fps)
