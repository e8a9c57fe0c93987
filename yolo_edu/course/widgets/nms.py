"""The NMS widget: non-maximum suppression, one iteration at a time."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import ipywidgets  # type: ignore[import-untyped]
import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from yolo_edu.course.paths import DATA
from yolo_edu.course.widgets.canvas import configure_image_axes, paste_image
from yolo_edu.course.widgets.interactive import (
    InteractiveWidget,
    create_checkbox,
    create_dropdown,
    create_slider,
    format_paragraphs,
)
from yolo_edu.course.widgets.samples import crop_densest_region, load_photo
from yolo_edu.datasets.boards import defect_board
from yolo_edu.images import Image, preprocess_images
from yolo_edu.load import load_detector
from yolo_edu.ops.boxes import clip_boxes
from yolo_edu.ops.iou import compute_iou
from yolo_edu.ops.nms import (
    DEFAULT_CONFIDENCE_THRESHOLD,
    DEFAULT_IOU_THRESHOLD,
    filter_by_confidence,
    non_max_suppression,
)
from yolo_edu.plots.style import plot_box, subplots
from yolo_edu.structures import Detections
from yolo_edu.utils.arrays import Floats, Ints
from yolo_edu.utils.palette import GRAY, GREEN, SKY, VERMILION

MAX_BOX_COUNT = 14
STATE_STYLES: dict[str, dict[str, Any]] = {
    "remaining": {"color": SKY, "linewidth": 1.5},
    "suppressed now": {"color": VERMILION, "linewidth": 1.8, "linestyle": "--"},
    "kept before": {"color": GREEN, "linewidth": 2.5},
    "kept now": {"color": "black", "linewidth": 3},
}


class Scene(NamedTuple):
    image: Image
    detections: Detections  # by descending score
    names: list[str]
    description: str  # a sentence on the source of the boxes


class Step(NamedTuple):
    kept_index: int
    ious: Floats  # (boxes,) the IoU of each box with the kept box
    suppressed: Ints
    remaining: Ints  # indices of the boxes left for later steps


def show_nms_widget() -> None:
    """Show which box each iteration of NMS keeps, and which boxes it suppresses."""
    build_nms_widget().show()


def build_nms_widget() -> InteractiveWidget:
    scenes = {"photo": build_photo_scene(), "board": build_board_scene()}
    figure, (image_axes, list_axes) = subplots(1, 2, size=(9, 4.2), width_ratios=(3, 2))
    configure_image_axes(image_axes, 1, "step")
    image_axes.set_ylim(2 / 3, 0)
    list_axes.set(xlim=(0, 1), ylim=(MAX_BOX_COUNT - 0.5, -0.5), yticks=[], title="highest score first")
    list_axes.set_xlabel("IoU with the box kept now")
    list_axes.set_ylabel(" ", labelpad=105)  # space for the row labels
    legend_handles = [Line2D([], [], label=state, **style) for state, style in STATE_STYLES.items()]
    legend_handles.append(Line2D([], [], color="black", linestyle=":", linewidth=1.2, label="IoU threshold"))
    figure.legend(handles=legend_handles, loc="outside lower center", ncols=len(legend_handles))

    controls = {
        "scene_name": create_dropdown(
            "Boxes", {"synthetic, on a photo": "photo", "the detector's, on a board": "board"}, "photo"
        ),
        "threshold": create_slider("IoU threshold", DEFAULT_IOU_THRESHOLD, 0, 1, 0.05),
        "step": create_slider("Step", 1, 0, MAX_BOX_COUNT),
        "class_aware": create_checkbox("Class-aware NMS", True),
    }

    def update_step_count(_change: object = None) -> None:
        scene, threshold, class_aware = (
            controls[name].value for name in ("scene_name", "threshold", "class_aware")
        )
        controls["step"].max = len(trace_nms(scenes[scene].detections, threshold, class_aware))

    update_step_count()
    for name in ("scene_name", "threshold", "class_aware"):
        controls[name].observe(update_step_count, "value")
    buttons = [
        create_step_button("Back", controls["step"], -1),
        create_step_button("Next step", controls["step"], 1),
    ]
    alt = "Nine boxes on a photo of a cup. The top-scoring box suppresses two overlapping boxes of its class."
    return InteractiveWidget(
        "nms", figure, partial(draw_frame, image_axes, list_axes, scenes), controls, alt=alt, buttons=buttons
    )


def create_step_button(label: str, step: Any, increment: int) -> Any:
    button = ipywidgets.Button(description=label)
    button.on_click(lambda _: setattr(step, "value", step.value + increment))  # the slider clamps the value
    return button


def build_photo_scene() -> Scene:
    """Return boxes with round coordinates, so that each IoU can be computed by hand."""
    rows = np.array(
        [  # left, top, right, bottom, score, class
            [170, 20, 410, 310, 0.92, 0],
            [80, 70, 480, 390, 0.88, 1],
            [190, 40, 430, 330, 0.81, 0],
            [320, 70, 420, 330, 0.74, 2],
            [50, 100, 450, 380, 0.66, 1],
            [150, 30, 390, 220, 0.58, 0],
            [310, 160, 400, 340, 0.47, 2],
            [180, 180, 350, 350, 0.35, 0],
            [120, 130, 530, 370, 0.30, 1],
        ]
    )
    detections = Detections(rows[:, :4], rows[:, 4], rows[:, 5].astype(int))
    return Scene(
        load_photo("coffee")[0].read(),
        detections,
        ["cup", "saucer", "spoon"],
        "These boxes and scores are synthetic.",
    )


def build_board_scene() -> Scene:
    """Return at most `MAX_BOX_COUNT` of the trained detector's candidates on a board crop, before NMS."""
    detector, image = load_detector(DATA / "boards.pt"), crop_densest_region(defect_board(seed=1), 128).read()
    detections = filter_by_confidence(
        detector.network(preprocess_images(image[None]))[0], DEFAULT_CONFIDENCE_THRESHOLD
    )
    ranks = np.linspace(0, len(detections) - 1, min(len(detections), MAX_BOX_COUNT)).round().astype(int)
    sample = detections[np.argsort(-detections.scores, kind="stable")[ranks]]
    description = (
        f"These are {len(sample)} of the detector's {len(detections)} candidates, by descending score."
    )
    return Scene(image, sample, detector.names, description)


def trace_nms(detections: Detections, threshold: float, class_aware: bool) -> list[Step]:
    """Return a step for each box that `non_max_suppression` keeps, with the boxes that it suppresses."""
    groups = detections.class_ids * class_aware
    steps, remaining = [], np.arange(len(detections))
    for kept_index in non_max_suppression(detections.boxes_xyxy, detections.scores, groups, threshold):
        ious = compute_iou(detections.boxes_xyxy[kept_index], detections.boxes_xyxy)
        others = remaining[remaining != kept_index]
        is_suppressed = (ious[others] > threshold) & (groups[others] == groups[kept_index])
        remaining = others[~is_suppressed]
        steps.append(Step(int(kept_index), ious, others[is_suppressed], remaining))
    return steps


def draw_frame(
    image_axes: Axes,
    list_axes: Axes,
    scenes: Mapping[str, Scene],
    *,
    scene_name: str,
    threshold: float,
    step: int,
    class_aware: bool,
) -> str:
    scene = scenes[scene_name]
    steps = trace_nms(scene.detections, threshold, class_aware)
    current_step = steps[step - 1] if step else None
    states = get_box_states(steps[:step], len(scene.detections))
    plot_scene(image_axes, scene, states)
    image_axes.set_title(f"step {step} of {len(steps)}")
    plot_box_list(list_axes, scene, states, current_step)
    list_axes.axvline(threshold, color="black", linestyle=":", linewidth=1.2)

    if current_step is None:
        return format_paragraphs(
            f"<b>{len(states)} boxes remain</b>, highest score first. {scene.description}"
        )
    status = f"<b>Finished:</b> {len(steps)} of {len(scene.detections)} boxes are kept."
    if len(current_step.remaining):
        status = f"Remaining: {len(current_step.remaining)}."
    return describe_step(current_step, scene.detections, scene.names, threshold) + format_paragraphs(
        f"{status} {scene.description}"
    )


def get_box_states(steps: Sequence[Step], box_count: int) -> dict[int, str]:
    """Map box indices to `STATE_STYLES` keys, in drawing order. Boxes suppressed earlier are omitted."""
    if not steps:
        return dict.fromkeys(range(box_count), "remaining")
    *earlier, current_step = steps
    states = dict.fromkeys(current_step.remaining.tolist(), "remaining")
    states |= {step.kept_index: "kept before" for step in earlier}
    states |= dict.fromkeys(current_step.suppressed.tolist(), "suppressed now")
    return states | {current_step.kept_index: "kept now"}


def plot_scene(axes: Axes, scene: Scene, states: Mapping[int, str]) -> None:
    """Plot the numbered boxes of `states` on a faded image, centered in `axes`."""
    height, width = scene.image.shape[:2]
    scale = axes.get_ylim()[0] / height
    shift = np.tile([(1 - width * scale) / 2, 0], 2)
    paste_image(axes, scene.image // 2 + 127, (np.array([0, 0, width, height]) * scale + shift).tolist())
    boxes = clip_boxes(scene.detections.boxes_xyxy, width=width, height=height) * scale + shift
    for index, state in states.items():
        plot_box(axes, boxes[index], str(index + 1), **STATE_STYLES[state])


def plot_box_list(axes: Axes, scene: Scene, states: Mapping[int, str], current_step: Step | None) -> None:
    """Plot a row for each box: its state, or a bar for its IoU with the box that `current_step` keeps."""
    for index, (class_id, score) in enumerate(
        zip(scene.detections.class_ids, scene.detections.scores, strict=True)
    ):
        state = states.get(index, "suppressed")
        style: dict[str, Any] = {
            "va": "center",
            "color": "black" if index in states else GRAY,
            "weight": "bold" if state == "kept now" else None,
        }
        axes.text(-0.55, index, f"{index + 1}: {scene.names[class_id]} {score:.2f}", **style)
        if state in ("kept now", "kept before", "suppressed"):
            axes.text(0.02, index, state, **style)
        elif current_step:
            bar = 0, index - 0.35, current_step.ious[index], index + 0.35
            plot_box(axes, bar, color=STATE_STYLES[state]["color"], fill=True, linewidth=0)


def describe_step(step: Step, detections: Detections, names: list[str], threshold: float) -> str:
    def format_boxes(indices: Ints) -> str:
        return ", ".join(f"box {index + 1} (IoU {step.ious[index]:.2f})" for index in indices)

    ious = step.ious[step.remaining]
    below_threshold = step.remaining[(ious > 0) & (ious <= threshold)]
    other_class = step.remaining[ious > threshold]
    name, score = names[detections.class_ids[step.kept_index]], detections.scores[step.kept_index]
    lines = [
        f"<b>Box {step.kept_index + 1} is kept</b> ({name}, {score:.2f}): it has the highest remaining score."
    ]
    if len(step.suppressed):
        lines.append(
            f"<b>It suppresses</b>, for an IoU above {threshold:.2f}: {format_boxes(step.suppressed)}."
        )
    else:
        lines.append("<b>It suppresses nothing.</b>")
    if len(other_class):
        lines.append(f"Not suppressed, since the class differs: {format_boxes(other_class)}.")
    if len(below_threshold):
        lines.append(f"Not suppressed, since the IoU is too low: {format_boxes(below_threshold)}.")
    return format_paragraphs(*lines)
