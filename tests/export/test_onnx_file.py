import json
from copy import deepcopy
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from numpy.testing import assert_allclose

import yolo_edu
from yolo_edu.datasets.boards import DEFECTS, defect_board, generate_boards
from yolo_edu.evaluation import evaluate
from yolo_edu.export import end_to_end, export_onnx, int8, trace_network
from yolo_edu.export.graph_edits import fold_stem, shorten_names
from yolo_edu.export.wrapper import ExportWrapper
from yolo_edu.formats import write_dataset
from yolo_edu.inference.onnx_network import OnnxNetwork
from yolo_edu.load import load_detector
from yolo_edu.model.checkpoint import Model, save_model
from yolo_edu.model.description import describe
from yolo_edu.model.network import Yolo
from yolo_edu.model.p3 import extract_p3_network
from yolo_edu.ops.tiling import ResizeConfig
from yolo_edu.utils.errors import InputError

NAMES = ["螺母", 'it\'s "odd"\n']


@pytest.fixture(autouse=True)
def single_timing_run(monkeypatch):
    monkeypatch.setattr(int8, "TIMING_RUN_COUNT", 1)


@pytest.fixture
def model():
    """In training mode, with BatchNorm statistics that keep the activations from vanishing."""
    torch.manual_seed(0)
    network = Yolo(describe("n", 2))
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 0.5
    network(torch.rand(2, 3, 64, 64))
    return Model(network, NAMES, ResizeConfig((64, 96), scale=0.5, overlap=32))


def predict_with_torch(model, images):
    return deepcopy(model.network).eval().predict(torch.from_numpy(images)).detach().numpy()


def generate_noise(*shape):
    return np.random.default_rng(1).random(shape, np.float32)


def test_export_writes_one_file_and_does_not_modify_model(model, tmp_path):
    before = deepcopy(model.network.state_dict())
    export_onnx(model, path := tmp_path / "模型.onnx")
    assert all(module.training for module in model.network.modules())
    assert all(torch.equal(before[key], value) for key, value in model.network.state_dict().items())
    assert list(tmp_path.iterdir()) == [path]
    detector, images = load_detector(path), generate_noise(1, 3, 64, 96)
    assert (detector.names, detector.resize) == (NAMES, model.resize)
    assert_allclose(detector.network(images), predict_with_torch(model, images), atol=1e-3)
    assert str(Path(yolo_edu.__file__).parent).encode() not in path.read_bytes()


def test_export_that_fails_parity_is_not_saved(model, tmp_path, monkeypatch):
    monkeypatch.setattr(ExportWrapper, "forward", lambda self, images: self.network.predict(images) * 1.02)
    with pytest.raises(InputError, match="differs from PyTorch"):
        export_onnx(model, tmp_path / "a.onnx")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("opset", [11, 17, 20])
def test_export_has_yolov5_layout_for_opset_size_and_batch(model, tmp_path, opset):
    export_onnx(model, path := tmp_path / "a.onnx", opset=opset, input_hw=(96, 64), batch=2)
    onnx_model = onnx.load(path)
    graph_values = [*onnx_model.graph.input, *onnx_model.graph.output]
    shapes = {
        value.name: [axis.dim_value for axis in value.type.tensor_type.shape.dim] for value in graph_values
    }
    assert shapes == {"images": [2, 3, 96, 64], "output0": [2, 3 * (96 + 24 + 6), 7]}
    assert [entry.version for entry in onnx_model.opset_import] == [opset]
    assert "BatchNormalization" not in {node.op_type for node in onnx_model.graph.node}
    metadata = {entry.key: entry.value for entry in onnx_model.metadata_props}
    assert metadata["stride"] == "32" and metadata["names"].startswith("{0: '螺母', 1: ")

    images = generate_noise(2, 3, 96, 64)
    assert_allclose(load_detector(path).network(images[:1]), predict_with_torch(model, images[:1]), atol=1e-3)
    (opencv_network := cv2.dnn.readNetFromONNX(str(path))).setInput(images)
    assert_allclose(opencv_network.forward(), predict_with_torch(model, images), atol=1e-3)


@pytest.mark.parametrize("p3_only", [False, True])
def test_dynamic_export_runs_at_other_sizes(model, tmp_path, p3_only):
    if p3_only:
        model.network = extract_p3_network(model.network)
    export_onnx(model, path := tmp_path / "a.onnx", dynamic_batch=True, dynamic_size=True)
    assert (path.stat().st_size < 2e6) == p3_only
    for images in generate_noise(3, 3, 160, 32), generate_noise(1, 3, 32, 224):
        assert_allclose(load_detector(path).network(images), predict_with_torch(model, images), atol=1e-3)
        assert_allclose(model.detector().network(images), predict_with_torch(model, images), atol=1e-3)
        (opencv_network := cv2.dnn.readNetFromONNX(str(path))).setInput(images)
        assert_allclose(opencv_network.forward(), predict_with_torch(model, images), atol=1e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"input_hw": (64, 100)}, "multiple of 32"),
        ({"input_hw": (32, 96)}, "at least 64"),
        ({"batch": 10**6}, "pixels in all"),
        ({"opset": 21}, "from 11 to 20"),
        ({"opset": 12, "nms": True}, "from 13 to 20"),
        ({"batch": 2, "nms": True}, "one image"),
    ],
)
def test_invalid_options_raise_input_error(model, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        export_onnx(model, tmp_path / "a.onnx", **options)


@pytest.mark.parametrize(
    ("resize", "opset", "upscale_factor", "tolerance"),
    [
        (ResizeConfig((640, 640), 1.0, 160), 17, 1, 0.05),
        (ResizeConfig((544, 608)), 20, 8, 0.05),
        (ResizeConfig((576, 640)), 13, 1, 2),  # resizing rounds differently, so NMS may keep a neighbor
    ],
)
def test_end_to_end_graph_matches_python_detector(
    shipped_model, board, assert_same_boxes, tmp_path, resize, opset, upscale_factor, tolerance
):
    model = replace(shipped_model, resize=resize)
    export_onnx(model, path := tmp_path / "a.onnx", nms=True, opset=opset)
    image = board[:501, :608].repeat(upscale_factor, axis=0).repeat(upscale_factor, axis=1)
    python, graph = model.detector(), load_detector(path)
    assert_same_boxes(graph.find(image), python.find(image), tolerance, 0.01)
    if tolerance < 1:
        options = {"confidence": 0.002, "iou_threshold": 0.7, "max_detections": 30, "multi_label": True}
        assert_same_boxes(graph.find(image, **options), python.find(image, **options))

    session = onnxruntime.InferenceSession(path.read_bytes())  # as a runner in another language would
    (rows,) = session.run(["detections"], {"image": image})
    assert_allclose(rows[:, 4], python.find(image).scores, atol=0.01)
    assert session.run(None, {"image": image, "confidence": np.ones(1, np.float32)})[0].shape == (0, 6)


def test_end_to_end_graph_keeps_scale_of_large_image(shipped_model, board, tmp_path):
    export_onnx(shipped_model, path := tmp_path / "a.onnx", nms=True)
    tiles, offsets = [defect_board(seed) for seed in range(4)], [[0, 0], [640, 0], [0, 640], [640, 640]]
    boxes = np.vstack([tile.boxes_xyxy + offset * 2 for tile, offset in zip(tiles, offsets, strict=True)])
    class_ids, no_flags = np.concatenate([tile.class_ids for tile in tiles]), np.zeros(len(boxes), bool)
    large_image = replace(
        tiles[0], boxes_xyxy=boxes, class_ids=class_ids, difficult=no_flags, crowd=no_flags, pixels=board
    )
    assert evaluate(load_detector(path), [large_image], DEFECTS).map50 > 0.9


def test_end_to_end_graph_supports_one_class(tmp_path):
    model = Model(Yolo(describe("n", 1)), ["nut"], ResizeConfig((64, 64)))
    export_onnx(model, path := tmp_path / "a.onnx", nms=True)
    image = np.zeros((64, 64, 3), np.uint8)
    assert_allclose(
        load_detector(path).find(image, 0).scores[0], model.detector().find(image, 0).scores[0], 1e-3
    )


def test_end_to_end_graph_that_fails_parity_is_not_saved(shipped_model, tmp_path, monkeypatch):
    monkeypatch.setattr(
        end_to_end.Template,
        "substitute",
        lambda self, **values: self.safe_substitute(values).replace("{255}", "{25}"),
    )
    with pytest.raises(InputError, match="differs from PyTorch"):
        export_onnx(shipped_model, tmp_path / "a.onnx", nms=True, input_hw=(320, 320))


def test_int8_is_small_and_accurate_and_never_reads_test_split(shipped_model, run_cli, onnx_path, tmp_path):
    write_dataset(generate_boards(20, seed=3), dataset_directory := tmp_path / "dataset", "yolo")
    for image in (dataset_directory / "images" / "test").iterdir():
        image.write_bytes(b"unreadable")
    save_model(shipped_model, tmp_path / "a.pt")
    report = json.loads(run_cli("export", tmp_path / "a.pt", "--int8", dataset_directory, "--json").stdout)
    size = (tmp_path / "a.onnx").stat().st_size
    assert report["int8"]["megabytes"] == size / 1e6 and size < onnx_path.stat().st_size / 3
    boards = [defect_board(seed) for seed in range(24)]
    int8_metrics, float_metrics = (
        evaluate(load_detector(path), boards, DEFECTS) for path in (report["model"], onnx_path)
    )
    assert int8_metrics.map50_95 > float_metrics.map50_95 - 0.02  # the resolution of 24 boards


@pytest.mark.parametrize("options", [{"nms": True}, {"batch": 2, "dynamic_size": True, "opset": 13}])
def test_int8_combines_with_other_options(shipped_model, tmp_path, options):
    boards = generate_boards(10, seed=3)
    export_onnx(shipped_model, path := tmp_path / "a.onnx", input_hw=(320, 320), int8=boards, **options)
    assert evaluate(load_detector(path), boards.split("train")[:3], DEFECTS).map50 > 0.8


def test_graph_rewrites_preserve_outputs(model):
    rewritten = shorten_names(fold_stem(trace_network(model.network, (1, 3, 64, 96))))
    assert rewritten.graph.node[0].op_type == "SpaceToDepth"
    images = generate_noise(1, 3, 64, 96)
    assert_allclose(
        OnnxNetwork(rewritten.SerializeToString())(images), predict_with_torch(model, images), atol=1e-3
    )


def test_inaccurate_int8_model_is_not_saved(shipped_model, tmp_path, monkeypatch):
    monkeypatch.setattr(int8, "find_body_nodes", lambda graph: [node.name for node in graph.graph.node])
    with pytest.raises(InputError, match="INT8 lowers mAP50-95"):
        export_onnx(shipped_model, tmp_path / "a.onnx", int8=generate_boards(10, seed=3), nms=True)
    assert not list(tmp_path.iterdir())


def test_export_command_parses_options(model, run_cli, tmp_path):
    save_model(model, weights := tmp_path / "a.pt")
    run_cli("export", weights, "--size", "128x64")
    assert load_detector(tmp_path / "a.onnx").resize.input_hw == (64, 128)
    assert "only for ONNX" in run_cli("export", weights, "--format", "pt2", "--nms", status=1).stderr
    assert "640x384" in run_cli("export", weights, "--size", "big", status=1).stderr
