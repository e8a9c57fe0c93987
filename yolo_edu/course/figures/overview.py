"""The detection pipeline in one figure. Run this module to update `docs/overview.png`."""

import torch
from matplotlib.figure import Figure

from yolo_edu.course.figures.common.scenes import plot_outlines
from yolo_edu.course.paths import DATA, ROOT
from yolo_edu.datasets.boards import defect_board
from yolo_edu.images import preprocess_images
from yolo_edu.model.checkpoint import load_model
from yolo_edu.ops.letterbox import letterbox
from yolo_edu.ops.nms import filter_by_confidence
from yolo_edu.plots.style import plot_boxes, plot_image, subplots
from yolo_edu.utils.palette import VERMILION


@torch.no_grad()
def plot_overview() -> Figure:
    """Plot a crop of a generated board at each stage of the bundled model."""
    model = load_model(DATA / "boards.pt")
    canvas = letterbox(defect_board(seed=2).read()[222:500, 30:414], 384).image
    images = torch.from_numpy(preprocess_images(canvas[None]))
    features = torch.nn.Sequential(*model.network.model[:5])(images)[0]
    objectness = model.network(images)[0][0, ..., 4].sigmoid().amax(dim=0)
    candidates = filter_by_confidence(model.network.predict(images)[0].numpy(), 0.1)
    detections = model.detector().find(canvas, 0.1)

    figure, row = subplots(1, 5, size=(12, 2.8))
    input_axes, backbone_axes, head_axes, decode_axes, nms_axes = row
    plot_image(input_axes, canvas, "Letterbox")
    for axes, values, title in (
        (backbone_axes, features.std(dim=0), "Backbone"),
        (head_axes, objectness, "Neck and head"),
    ):
        axes.imshow(values)
        axes.set(title=title, xticks=[], yticks=[])
    plot_image(decode_axes, canvas // 3 + 170, f"Decoding: {len(candidates)} boxes")
    plot_outlines(decode_axes, candidates.boxes_xyxy, color=VERMILION, linewidth=0.6)
    plot_image(nms_axes, canvas, f"NMS: {len(detections)} defects")
    plot_boxes(nms_axes, detections.boxes_xyxy, detections.class_ids, model.names)
    return figure


if __name__ == "__main__":
    plot_overview().savefig(ROOT / "docs" / "overview.png", dpi=100, bbox_inches="tight")
