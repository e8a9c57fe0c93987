"""Every frame of an animation, a multi-page file or a video is used, and no other file is opened."""

import cv2
import numpy as np
import PIL.Image
import pytest
from image_samples import write_animation
from numpy.testing import assert_allclose

from yolo_edu.images import write_image
from yolo_edu.inference.sources import open_source
from yolo_edu.load import load_detector
from yolo_edu.utils.errors import InputError

COLORS = [[200, 60 * index, 0] for index in range(4)]
FRAMES = [np.full((48, 64, 3), color, np.uint8) for color in COLORS]


def write_video(path):
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), 25, (640, 480))
    for frame in FRAMES:
        writer.write(cv2.resize(frame[..., ::-1], (640, 480)))
    writer.release()
    return path


def read_colors(source):
    return [frame.read()[9, 9] for frame in source.frames]


@pytest.mark.parametrize("suffix", [".gif", ".png", ".webp", ".avif", ".tif"])
def test_every_frame_is_read(tmp_path, suffix):
    source = open_source(write_animation(tmp_path / f"a{suffix}", FRAMES))
    assert (source.frame_count, source.fps) == (4, None if suffix == ".tif" else 10)
    assert_allclose(read_colors(source), COLORS, atol=3)
    write_image(tmp_path / "b.png", FRAMES[0])
    assert [frame.index for frame in open_source(tmp_path).frames] == [0, 1, 2, 3, None]


@pytest.mark.parametrize("channel_count", [1, 3])
def test_every_page_of_a_16_bit_stack_keeps_its_contrast(tmp_path, channel_count):
    pages = np.full((3, 30, 30, channel_count), 7700, np.uint16)
    for index, page in enumerate(pages):
        page[10 * index : 10 * index + 10] = 7900
    cv2.imwritemulti(str(path := tmp_path / "a.tif"), list(pages))
    columns = [frame.read()[5::10, 0, 0].tolist() for frame in open_source(path).frames]
    assert columns == [[255, 0, 0], [0, 255, 0], [0, 0, 255]]


def test_thumbnails_are_not_frames(tmp_path):
    write_animation(tmp_path / "a.jpg", FRAMES, format="MPO")
    write_animation(tmp_path / "b.tif", FRAMES, tiffinfo={254: 1})  # "reduced resolution"
    assert [open_source(tmp_path / name).frame_count for name in ("a.jpg", "b.tif")] == [1, 1]


def test_truncated_animation_is_reported_and_later_files_are_processed(onnx_path, tmp_path):
    path = write_animation(
        tmp_path / "a.gif", np.random.default_rng(0).integers(0, 256, (2, 48, 64), np.uint8)
    )
    path.write_bytes(path.read_bytes()[:-500])
    write_image(tmp_path / "b.png", FRAMES[0])
    errors = []
    results = load_detector(onnx_path).each(tmp_path, on_error=errors.append)
    assert [result.frame.file_name for result in results] == ["a-000000.jpg", "b.png"]
    assert len(errors) == 1 and "a.gif" in str(errors[0])


@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
def test_truncated_stack_reports_its_missing_page(tmp_path):
    path = write_animation(tmp_path / "a.tif", FRAMES)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    *complete, missing = open_source(path).frames
    assert [frame.read()[9, 9].tolist() for frame in complete] == COLORS[:2]
    with pytest.raises(InputError, match=r"a\.tif cannot be read"):
        missing.read()


def test_detect_saves_one_image_for_each_frame(run_cli, onnx_path, tmp_path):
    (photos := tmp_path / "photos").mkdir()
    write_animation(photos / "a.gif", FRAMES[:2])
    write_animation(photos / "b.tif", FRAMES[:2])
    run_cli("detect", onnx_path, photos, "--out", output_directory := photos / "drawn")
    names = sorted(path.stem for path in output_directory.glob("*.jpg"))
    assert names == ["a-000000", "a-000001", "b-000000", "b-000001"]
    assert open_source(photos).frame_count == 4  # the drawn images are not inputs


@pytest.mark.parametrize("name", ["clip.ts", "clip.dav", "clip", "clip.gif"])
def test_video_is_identified_by_its_contents(tmp_path, name):
    path = write_video(tmp_path / ("clip.ts" if name == "clip.ts" else "clip.mp4")).rename(tmp_path / name)
    assert_allclose(read_colors(open_source(path)), COLORS, atol=9)


@pytest.mark.parametrize("name", ["list.mp4", "list.m3u8", "list.gif", "list.txt"])
@pytest.mark.parametrize(
    "text",
    [
        "ffconcat version 1.0\nfile other.ts\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nother.ts\n#EXT-X-ENDLIST\n",
    ],
    ids=["concat", "hls"],
)
def test_playlist_is_rejected(tmp_path, name, text):
    write_video(tmp_path / "other.ts")
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=r"is a playlist|cannot be read as an image"):
        read_colors(open_source(tmp_path / name))


def test_file_name_is_not_expanded_to_a_sequence(tmp_path):
    for name in ("a%d.tga", "a0.tga", "a1.tga"):
        PIL.Image.fromarray(FRAMES[0]).save(tmp_path / name)
    with pytest.raises(InputError, match="cannot be read as an image"):
        read_colors(open_source(tmp_path / "a%d.tga"))


def test_text_file_is_not_a_video(tmp_path):
    (path := tmp_path / "labels.txt").write_text("0 0.5 0.5 0.25 0.25\n" * 500)
    with pytest.raises(InputError, match="not a video or an image"):
        open_source(path)
