"""The compiled package for libtorch. test_cpp.py runs it from C++."""

import os
import sys
import tempfile
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import yolo_edu
from yolo_edu.export import export_pt2, pt2_file
from yolo_edu.images import preprocess_images
from yolo_edu.load import load_detector
from yolo_edu.model.checkpoint import save_model
from yolo_edu.utils.errors import InputError


@pytest.mark.slow
def test_package_matches_pytorch_and_stores_metadata(pt2_path, special_names_model, board, assert_same_boxes):
    detector, reference = load_detector(pt2_path), special_names_model.detector()
    assert list(pt2_path.parent.iterdir()) == [pt2_path]
    assert (detector.names, detector.resize) == (special_names_model.names, special_names_model.resize)
    assert detector.confidence == pytest.approx(special_names_model.confidence)
    assert_same_boxes(detector.find(board[:700, :640]), reference.find(board[:700, :640]))

    images = preprocess_images(np.stack([board[:640, :640], board[640:, 640:]]))  # channels-last in memory
    assert_allclose(detector.network(images), reference.network(images), atol=0.05)
    with pytest.raises(InputError, match=r"`images` of shape \(3, 640, 640\)"):
        detector.network(images[..., :320])


@pytest.mark.slow
def test_package_contains_no_local_directory(pt2_path):
    directories = [
        Path(yolo_edu.__file__).parent,
        Path(torch.__file__).parent,
        sys.prefix,
        tempfile.gettempdir(),
    ]
    with ZipFile(pt2_path) as archive:
        contents = b"".join(archive.read(name) for name in archive.namelist())
    assert b"model_container.h" in contents  # so paths are stored uncompressed
    assert [directory for directory in directories if os.fsencode(f"{directory}{os.sep}") in contents] == []


@pytest.mark.slow
def test_package_that_fails_parity_is_not_saved(pt2_path, shipped_model, tmp_path, monkeypatch):
    monkeypatch.setattr(pt2_file, "compile_package", lambda *_: pt2_path.read_bytes())
    (other := deepcopy(shipped_model.network)).head.anchors *= 1.2
    with pytest.raises(InputError, match="differs from PyTorch"):
        export_pt2(replace(shipped_model, network=other), tmp_path / "a.pt2")
    assert not list(tmp_path.iterdir())


def test_missing_compiler_is_reported(shipped_model, run_cli, tmp_path, monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    save_model(shipped_model, weights := tmp_path / "a.pt")
    process = run_cli("export", weights, "--format", "pt2", status=1)
    assert "no C++ compiler called no-such-compiler" in process.stderr
    assert list(tmp_path.iterdir()) == [weights]


def test_invalid_package_error_names_the_file(tmp_path):
    (tmp_path / "text.pt2").write_text("not a package")
    with pytest.raises(InputError, match=r"text\.pt2 is corrupt"):
        load_detector(tmp_path / "text.pt2")
    with ZipFile(tmp_path / "other.pt2", "w") as archive:
        archive.writestr("other/data/aotinductor/model/a.wrapper_metadata.json", '{"AOTI_DEVICE_KEY": "cpu"}')
    with pytest.raises(InputError, match=r"other\.pt2: It lacks the metadata"):
        load_detector(tmp_path / "other.pt2")
