"""`yolo-edu detect`: directories, videos and cameras as inputs; images, video and labels as outputs."""

import json
import shutil
import struct
import subprocess
import sys
import weakref
from contextlib import ExitStack
from itertools import count, islice
from pathlib import Path

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from typer.testing import CliRunner

from yolo_edu import outputs
from yolo_edu.cli import app
from yolo_edu.datasets.boards import DEFECTS, defect_board
from yolo_edu.formats import read_dataset, write_dataset
from yolo_edu.images import read_image, write_image
from yolo_edu.inference.sources import Frame, Source, open_source
from yolo_edu.load import load_detector
from yolo_edu.structures import AnnotatedDataset
from yolo_edu.utils.errors import InputError
from yolo_edu.utils.files.manifest import ANY_CONTENTS, Manifest
from yolo_edu.utils.parallel import THREAD_COUNT

BOARDS = [defect_board(seed) for seed in range(3)]


def write_video(path, images, codec="mp4v"):
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*codec), 12, images[0].shape[1::-1])
    for image in images:
        writer.write(np.ascontiguousarray(image[..., ::-1]))
    writer.release()
    return path


@pytest.fixture
def video_path(tmp_path):
    return write_video(tmp_path / "生产线 50%d.mp4", [board.read() for board in BOARDS])


def test_video_frames_are_rgb_and_ordered(tmp_path):
    path = write_video(
        tmp_path / "a.mp4", [np.full((48, 64, 3), (200, 60 * n, 0), np.uint8) for n in range(4)]
    )
    source = open_source(path)
    assert (source.frame_count, source.fps) == (4, 12)
    assert_allclose(
        [frame.read()[9, 9] for frame in source.frames], [[200, 60 * n, 0] for n in range(4)], atol=9
    )


def test_video_prints_json_line_per_frame(run_cli, onnx_path, video_path):
    lines = [
        json.loads(line) for line in run_cli("detect", onnx_path, video_path, "--json").stdout.splitlines()
    ]
    assert [(line["image"], line["frame"]) for line in lines] == [(str(video_path), n) for n in range(3)]
    for line, board in zip(lines, BOARDS, strict=True):
        assert abs(np.array(line["detections"][0]["box"]) - board.boxes_xyxy).max(axis=1).min() < 5


def test_video_is_saved_as_video_images_and_labels(run_cli, onnx_path, video_path, tmp_path):
    run_cli("detect", onnx_path, video_path, cwd=tmp_path)
    annotated = open_source(tmp_path / "runs" / "detect-1" / video_path.name)
    frames = [frame.read().astype(int) for frame in annotated.frames]
    assert (
        annotated.fps == 12
        and [abs(frame[..., 0] - frame[..., 2]).max() > 100 for frame in frames] == [True] * 3
    )

    run_cli(
        "detect",
        onnx_path,
        video_path,
        "--save",
        "pictures",
        "--save",
        "yolo",
        "--out",
        out := tmp_path / "out",
    )
    assert sorted(path.name for path in out.glob("*.jpg")) == [
        f"{video_path.stem}-00000{n}.jpg" for n in range(3)
    ]
    assert [len(image.class_ids) > 0 for image in read_dataset(out / "yolo").split("train")] == [True] * 3
    assert (
        "would replace"
        in run_cli("detect", onnx_path, video_path, "--out", tmp_path, "--overwrite", status=1).stderr
    )


def test_corrupt_videos_are_reported(run_cli, onnx_path, tmp_path, caplog):
    (tmp_path / "text.mp4").write_text("not a video")
    assert "not a video" in run_cli("detect", onnx_path, tmp_path / "text.mp4", "--json", status=1).stderr
    truncated = write_video(tmp_path / "cut.avi", [BOARDS[0].read()] * 10, "MJPG")
    truncated.write_bytes(truncated.read_bytes()[: truncated.stat().st_size // 2])
    assert 0 < len(list(open_source(truncated).frames)) < 10 and "ended early" in caplog.text


class FakeCamera:
    """Returns three boards, then raises `KeyboardInterrupt`."""

    def __init__(self, index):
        self.index, self.boards = index, iter(BOARDS)

    def isOpened(self):
        return self.index == 1

    def get(self, _):
        return -1

    def read(self):
        if (board := next(self.boards, None)) is None:
            raise KeyboardInterrupt
        return True, board.read()

    def release(self):
        pass


def test_camera_records_in_real_time_until_interrupted(onnx_path, tmp_path, monkeypatch):
    capture = cv2.VideoCapture
    with monkeypatch.context() as patch:
        patch.setattr(
            cv2, "VideoCapture", lambda name, *api: capture(name, *api) if api else FakeCamera(name)
        )
        patch.setattr(outputs, "monotonic", iter([7, 7, 7.25, 7.5]).__next__)
        result = CliRunner().invoke(app, ["detect", str(onnx_path), "1", "--out", str(tmp_path)])
        with pytest.raises(InputError, match="camera-0 cannot be opened"):
            open_source(0)
    recording = open_source(tmp_path / "camera-1.mp4")
    assert (result.exit_code, recording.fps) == (0, 30)
    assert len(list(recording.frames)) == 16  # at 0 s, 1/30 s... 0.5 s


def test_missing_numeric_directory_is_not_camera_index(run_cli, onnx_path, tmp_path):
    result = run_cli("detect", onnx_path, "20270107120000", cwd=tmp_path, status=1)
    assert "no image, video or directory at 20270107120000" in result.stderr


def test_full_disk_keeps_previous_video(onnx_path, video_path, tmp_path):
    resource = pytest.importorskip("resource")
    (path := tmp_path / "drawn.mp4").write_bytes(b"an earlier video")
    Manifest(tmp_path, "detect").record_files({path.name: ANY_CONTENTS})
    results = list(load_detector(onnx_path).each(source := open_source(video_path)))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(InputError, match="disk full"), ExitStack() as stack:
        stack.callback(resource.setrlimit, resource.RLIMIT_FSIZE, limits)
        resource.setrlimit(resource.RLIMIT_FSIZE, (5000, limits[1]))
        save = stack.enter_context(outputs.open_video_writer(path, source, overwrite=True))
        for result in results:
            save(result)
    assert path.read_bytes() == b"an earlier video"


def test_video_rotation_metadata_is_applied(tmp_path):
    horizontal = np.zeros((48, 64, 3), np.uint8)
    horizontal[:16, :16] = 255
    path = write_video(tmp_path / "a.mp4", [horizontal])
    identity, rotation = (
        struct.pack(">5i", *row) for row in [(2**16, 0, 0, 0, 2**16), (0, 2**16, 0, -(2**16), 0)]
    )
    before, _, after = path.read_bytes().rpartition(identity)  # the track's display matrix
    path.write_bytes(before + rotation + after)
    (frame,) = open_source(path).frames
    assert frame.read().shape == (64, 48, 3) and frame.read()[8, 40].min() > 200  # a quarter turn clockwise


def test_endless_video_uses_bounded_memory(onnx_path):
    live_frames = weakref.WeakSet()

    def generate_frames():
        for index in count():
            live_frames.add(frame := Frame(Path("a.mp4"), index, np.zeros((64, 64, 3), np.uint8)))
            yield frame

    results = load_detector(onnx_path).each(Source(Path("a.mp4"), generate_frames(), 10**9, 25))
    for index, result in enumerate(islice(results, 8 * THREAD_COUNT)):
        assert result.frame.index == index and len(live_frames) <= 3 * THREAD_COUNT + 3


def test_unreadable_image_is_reported_and_skipped(onnx_path, video_path, tmp_path, caplog):
    for name in "ac":
        write_image(tmp_path / f"{name}.png", BOARDS[0].read())
    (tmp_path / "b.png").write_bytes((tmp_path / "a.png").read_bytes()[:999])
    detector = load_detector(onnx_path)
    assert [result.frame.path.name for result in detector.each(tmp_path)] == ["a.png", "c.png"]
    assert "b.png cannot be read" in caplog.text and "1 videos were left out" in caplog.text
    with pytest.raises(InputError, match=r"detector\.each"):
        detector(tmp_path)


def test_yolo_output_is_readable_dataset(run_cli, onnx_path, tmp_path):
    (photos := tmp_path / "photos" / "deeper").mkdir(parents=True)
    write_image(photos / "a.png", BOARDS[0].read()[:500])
    write_image(photos.parent / "a.png", BOARDS[1].read())
    write_image(photos.parent / "blank.png", np.full((99, 99, 3), 255, np.uint8))
    command = "detect", onnx_path, photos.parent, "--save", "yolo", "--out", tmp_path
    run_cli(*command)
    dataset = read_dataset(tmp_path / "yolo")
    assert dataset.names == list(DEFECTS) and not dataset.findings and len(dataset.split("train")) == 3
    for image in dataset.split("train"):
        detections = load_detector(onnx_path)(image.path)
        assert_allclose(image.boxes_xyxy, detections.boxes_xyxy, atol=0.01)
        assert image.class_ids.tolist() == detections.class_ids.tolist()
        assert len(np.unique(read_image(image.path))) <= 2  # no boxes are drawn
    assert "already exists" in run_cli(*command, status=1).stderr


def test_coco_results_match_eval_in_pycocotools(run_cli, onnx_path, tmp_path):
    write_dataset(AnnotatedDataset(list(DEFECTS), {"val": BOARDS}), data := tmp_path / "data", "coco")
    labels = json.loads((file := data / "annotations" / "instances_val.json").read_bytes())
    for row in labels["images"] + labels["categories"]:
        row["id"] = 90 - 7 * row["id"]
    for row in labels["annotations"]:
        row["image_id"], row["category_id"] = 90 - 7 * row["image_id"], 90 - 7 * row["category_id"]
    file.write_text(json.dumps(labels))
    command = "detect", onnx_path, data / "images", "--save", "coco", "--ids-from", file
    run_cli(*command, "--conf", 0.001, "--iou", 0.6, "--out", tmp_path)

    ground_truth = COCO(file)
    evaluator = COCOeval(ground_truth, ground_truth.loadRes(str(tmp_path / "coco-results.json")), "bbox")
    evaluator.evaluate(), evaluator.accumulate(), evaluator.summarize()
    metrics = json.loads(run_cli("eval", onnx_path, data, "--json", "--no-page").stdout)
    assert evaluator.stats[0] == pytest.approx(metrics["map50_95"], abs=0.005) and evaluator.stats[1] > 0.9

    shutil.copy(next((data / "images" / "val").iterdir()), data / "images" / "unlisted.png")
    assert "has no id" in run_cli(*command, "--out", tmp_path / "again", status=1).stderr


def test_coco_ids_match_normalized_names(run_cli, onnx_path, board, tmp_path):
    write_image(image := tmp_path / "caf\u00e9.png", board)
    categories = [{"id": 20 + index, "name": f" {name} "} for index, name in enumerate(DEFECTS)]
    labels = {"images": [{"id": 7, "file_name": "cafe\u0301.png"}], "categories": categories}
    (file := tmp_path / "labels.json").write_text(json.dumps(labels))
    command = "detect", onnx_path, image, "--save", "coco", "--ids-from", file
    run_cli(*command, "--out", tmp_path)
    rows = json.loads((tmp_path / "coco-results.json").read_bytes())
    assert len(rows) == len(load_detector(onnx_path)(board)) > 0
    assert all((row["image_id"], row["category_id"]) == (7, 20 + DEFECTS.index(row["name"])) for row in rows)

    categories.append({"id": 99, "name": DEFECTS[0]})
    file.write_text(json.dumps(labels))
    assert "twice" in run_cli(*command, "--out", tmp_path / "again", status=1).stderr


def test_onnx_detector_imports_no_torch(onnx_path, video_path):
    code = "import sys, yolo_edu.outputs; from yolo_edu.load import load_detector as load\n"
    code += "[each._repr_jpeg_() for each in load(sys.argv[1]).each(sys.argv[2])]\n"
    code += "sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code, onnx_path, video_path], check=True)
