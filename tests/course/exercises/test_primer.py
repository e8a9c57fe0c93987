"""The primer's solutions compared with PyTorch, the package and values computed by hand."""

import pytest
import torch
from numpy.testing import assert_allclose
from torch import nn

from yolo_edu.course.exercises import primer
from yolo_edu.images import preprocess_images


def test_distances_match_torch_cdist():
    def compute_with_cdist(first, second):
        return torch.cdist(torch.from_numpy(first), torch.from_numpy(second)).numpy()

    assert primer.DISTANCES.grade(compute_with_cdist).status == "passed"


def test_gather_values_matches_python_loop():
    for _, (table, points) in primer.VALUES_AT.build_cases():
        inside = [(x, y) for x, y in points if y in range(len(table)) and x in range(len(table[0]))]
        assert primer.gather_values(table, points).tolist() == [table[y][x] for x, y in inside]


def test_convert_to_batch_matches_preprocess_images():
    for _, (photo,) in primer.TO_BATCH.build_cases():
        assert_allclose(primer.convert_to_batch(photo), preprocess_images(photo[None]), atol=1e-7)


def test_batch_norm_matches_torch():
    assert primer.BATCH_NORM.grade(nn.BatchNorm2d).status == "passed"


def test_fit_line_matches_manual_step_and_converges():
    x, y = torch.tensor([0.0, 1, 2]), torch.tensor([1.0, 3, 5])
    assert primer.fit_line(x, y, 0.1, 1) == pytest.approx((0.1 * 26 / 3, 0.1 * 6))
    assert primer.fit_line(x, y, 0.1, 200) == pytest.approx((2, 1), abs=1e-3)
