"""Label statistics and contact sheets."""

from dataclasses import replace

import numpy as np
from synthetic_data import NAMES, make_photo

from yolo_edu.inference.drawing import draw_boxes
from yolo_edu.plots.contact_sheet import build_contact_sheet
from yolo_edu.plots.labels import plot_box_centres, plot_box_sizes, plot_class_counts, plot_contact_sheet
from yolo_edu.structures import AnnotatedDataset


def test_plots_match_labels():
    image = replace(make_photo(0), boxes_xyxy=np.array([[0.0, 150, 30, 180], [0, 162, 30, 180]]))
    dataset = AnnotatedDataset(
        NAMES, {"train": [image] * 3, "val": [replace(image, class_ids=np.array([1, 1]))]}
    )
    bars = plot_class_counts(dataset).axes[0].patches
    assert [(bar.get_x(), bar.get_width()) for bar in bars] == [(0, 3), (0, 3), (3, 0), (3, 2)]
    assert plot_box_centres(dataset).axes[0].images[0].get_array()[-1, 0] == 8  # bottom left
    points = plot_box_sizes(dataset, 480).axes[0].collections[0].get_offsets()
    assert sorted(points.tolist()) == [[60, 36]] * 4 + [[60, 60]] * 4
    assert plot_contact_sheet(dataset).axes[0].images[0].get_array().shape == (320, 4 * 320, 3)


def test_name_without_glyphs_is_drawn_as_class_id():
    def draw_name(name):
        return draw_boxes(np.zeros((80, 160, 3), np.uint8), np.array([[9.0, 30, 50, 70]]), [1], ["", name])

    assert (draw_name("螺母") == draw_name("class 1")).all() and (
        draw_name("écrou гайка") != draw_name("class 1")
    ).any()


def test_crowded_contact_sheet_cell_has_no_captions():
    def has_captions(count):
        image = replace(
            make_photo(0), boxes_xyxy=np.tile([9.0, 30, 50, 70], (count, 1)), class_ids=np.zeros(count, int)
        )
        return (build_contact_sheet([image], ["nut"]) != build_contact_sheet([image], ["bolt"])).any()

    assert has_captions(50) and not has_captions(51)
