"""A report as one self-contained HTML file."""

import io
import warnings
from base64 import b64encode
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from string.templatelib import Template

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure

from yolo_edu.datasets.checks.problems import Problem, Suspect
from yolo_edu.datasets.checks.report import HTML_SIGNATURE, Report
from yolo_edu.inference.drawing import place_captions
from yolo_edu.ops.box_table import count_classes, list_images
from yolo_edu.ops.boxes import xyxy_to_xywh
from yolo_edu.ops.letterbox import LetterboxTransform, compute_letterbox, resize_image
from yolo_edu.ops.thumbnails import read_thumbnail
from yolo_edu.plots.contact_sheet import sample_evenly
from yolo_edu.plots.labels import plot_box_centres, plot_box_sizes, plot_class_counts
from yolo_edu.plots.page import (
    encode_jpeg_url,
    render_box,
    render_file_name,
    render_message,
    render_table,
    write_page,
)
from yolo_edu.structures import LabelledImage
from yolo_edu.utils.arrays import Floats
from yolo_edu.utils.palette import VERMILION, get_class_color
from yolo_edu.utils.parallel import parallel_map

MAX_DISPLAYED_SUSPECTS, MAX_LISTED_SUSPECTS = 60, 1000  # per problem
MAX_CAPTIONS = 12  # an image with more boxes has none
THUMBNAIL_SIZE = 256  # px

ImageUrls = dict[LabelledImage, Template]


def write_html_report(report: Report, path: Path, *, title: str, overwrite: bool = False) -> None:
    """Write the problems with a thumbnail of each suspect, the label plots and a contact sheet to `path`."""
    sample_images = sample_evenly(list_images(report.dataset), 16)
    suspects = chain.from_iterable(map(_select_displayed, report.problems))
    thumbnails = list({*sample_images, *(image for suspect in suspects for image in suspect.images)})
    urls = dict(zip(thumbnails, parallel_map(_encode_thumbnail, thumbnails, "Drawing"), strict=True))
    body = t"""<p>{report.dataset_summary}</p>
<p class="conclusion {report.problems[0].severity if report.problems else ""}">{report.conclusion}</p>
{[_render_problem(problem, report.dataset.names, urls) for problem in report.problems]}
{_render_overview(report, sample_images, urls) if sample_images else ""}"""
    write_page(path, f"Check of {title}", body, HTML_SIGNATURE, overwrite=overwrite)


def _select_displayed(problem: Problem) -> list[Suspect]:
    return [suspect for suspect in problem.suspects if suspect.images][:MAX_DISPLAYED_SUSPECTS]


def _render_problem(problem: Problem, names: Sequence[str], urls: ImageUrls) -> Template:
    displayed = _select_displayed(problem)
    listed = [suspect for suspect in problem.suspects if suspect not in displayed]
    figures = [
        t"""<figure class="{"pair" * (len(suspect.images) > 1)}">
<div>{[_render_thumbnail(image, names, urls, suspect.marked_xyxy) for image in suspect.images]}</div>
<figcaption>{render_file_name(suspect.path)}<br>{suspect.detail}</figcaption></figure>"""
        for suspect in displayed
    ]
    items = [t"<li>{suspect}</li>" for suspect in listed[:MAX_LISTED_SUSPECTS]]
    if len(listed) > MAX_LISTED_SUSPECTS:
        items.append(t"<li><code>yolo-edu check --json</code> lists the rest.</li>")
    details = t"""<details {"open" * (len(listed) <= 20)}>
<summary>{len(listed)} {"more" if displayed else "in all"}</summary><ul>{items}</ul></details>"""
    return t"""<section class="{problem.severity}">
<p><strong>{problem.severity.capitalize()}.</strong> {problem.message}</p>
<p><strong>Fix.</strong> {render_message(problem.fix)}</p>
<div class="row">{figures}</div>{details if listed else ""}</section>"""


def _render_overview(report: Report, sample_images: Sequence[LabelledImage], urls: ImageUrls) -> Template:
    dataset, counts = report.dataset, count_classes(report.dataset)
    figures = [
        t"""<figure><div>{_render_thumbnail(image, dataset.names, urls)}</div>
<figcaption>{image.path.name}</figcaption></figure>"""
        for image in sample_images
    ]
    return t"""<h2>Counts by class</h2>
<p>A class with few boxes is learned poorly, and its AP is noisy.
{"There is no val split, so training will split one off the train images." * ("val" not in counts)}</p>
<div class="row">
<img src="{_encode_svg_url(plot_class_counts(dataset))}" width="700" alt="A bar chart of the table beside it">
{render_table(["Class", *counts], zip(dataset.names, *counts.values(), strict=True))}</div>
<h2>Box positions and sizes</h2>
<p>A model detects objects best at the positions and sizes that it was trained on. Check that these match its
real inputs.</p>
<div class="row">
<img src="{_encode_svg_url(plot_box_centres(dataset))}" alt="A heat map of the boxes' centers">
<img src="{_encode_svg_url(plot_box_sizes(dataset, report.input_size))}" alt="Box height against width"></div>
<h2>Contact sheet</h2>
<p>The checks cannot tell whether each box covers its object, or whether an object has no box. Verify that
here. Point at a box to see its class.</p>
<div class="row">{figures}</div>"""


def _compute_transform(image: LabelledImage) -> LetterboxTransform:
    return compute_letterbox(
        (image.height, image.width), (THUMBNAIL_SIZE, THUMBNAIL_SIZE), mode="minimal", stride=1
    )


def _encode_thumbnail(image: LabelledImage) -> Template:
    height, width = _compute_transform(image).resized_hw
    pixels = read_thumbnail(image, 2 * THUMBNAIL_SIZE)
    return encode_jpeg_url(resize_image(pixels, (round(1.5 * height), round(1.5 * width))))


def _render_thumbnail(
    image: LabelledImage, names: Sequence[str], urls: ImageUrls, marked_xyxy: Floats | None = None
) -> Template:
    """The browser draws the boxes and captions, so class names may use any script."""
    transform = _compute_transform(image)
    (height, width), boxes = transform.resized_hw, transform.to_canvas(image.boxes_xyxy)
    marks = np.zeros((0, 4)) if marked_xyxy is None else transform.to_canvas(marked_xyxy)
    marks = np.sort(marks.reshape(-1, 2, 2), axis=1).reshape(-1, 4)  # a suspect's corners may be swapped
    margins = np.array([-4, -4, 4, 4])  # so that a mark is visible around a tiny box
    marks = marks.clip(-THUMBNAIL_SIZE / 2, THUMBNAIL_SIZE * 1.5) + margins
    corners = np.vstack([marks.reshape(-1, 2) - 3, marks.reshape(-1, 2) + 3, [(0, 0), (width, height)]])
    view_box = xyxy_to_xywh(
        np.append(corners.min(axis=0), corners.max(axis=0))
    )  # with marks outside the image
    shapes, captions = [render_box(mark, VERMILION, "", "mark") for mark in marks], []
    for box, class_id in zip(boxes, image.class_ids, strict=True):
        shapes.append(render_box(box, get_class_color(class_id), names[class_id]))
        captions.append(names[class_id])
    if len(captions) <= MAX_CAPTIONS:
        sizes_wh = [(min(4 + sum(7 if c < "\u1100" else 11 for c in text), width), 14) for text in captions]
        for index, (x, y) in place_captions(boxes.astype(int).tolist(), sizes_wh, (height, width)).items():
            text, length = captions[index], sizes_wh[index][0] - 4
            shapes.append(t'<text x="{x + 2}" y="{y + 11}" textLength="{length}">{text}</text>')
    return t"""<svg viewBox="{" ".join(map(str, view_box.round(1)))}" role="img"
aria-label="{image.path.name} with its boxes"><image href="{urls[image]}" width="{width}" height="{height}"/>
{shapes}</svg>"""


def _encode_svg_url(figure: Figure) -> str:
    """Return a data URL. Text is kept as text, so the browser renders class names with its own fonts."""
    with mpl.rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure.savefig(file := io.BytesIO(), format="svg", dpi=150, metadata={"Date": None})
    return f"data:image/svg+xml;base64,{b64encode(file.getvalue()).decode()}"
