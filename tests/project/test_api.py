import inspect
import json
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from paths import ROOT

import yolo_edu
from yolo_edu.formats.sidecars import Box, Sidecar, write_sidecar
from yolo_edu.images import read_header
from yolo_edu.training.callbacks import Callback
from yolo_edu.training.data import _load_dataset
from yolo_edu.training.recipes import load_recipe, override_recipe

PHOTO = ROOT / "data/photos/images/train/cat.jpg"


def test_import_is_lazy_and_onnx_never_loads_torch(onnx_path, tmp_path):
    program = """
import sys, yolo_edu
assert "numpy" not in sys.modules
list(yolo_edu.load_detector(sys.argv[1])(sys.argv[2]))
yolo_edu.save_detections(sys.argv[1], sys.argv[2], save="coco")
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program, onnx_path, PHOTO], check=True, cwd=tmp_path)
    assert isinstance(json.loads((tmp_path / "runs/detect-1/coco-results.json").read_bytes()), list)


def test_every_name_exists_and_is_documented():
    page = (ROOT / "docs/api.md").read_text("utf-8")
    assert set(yolo_edu.__all__) == {name for names in yolo_edu._NAMES_BY_MODULE.values() for name in names}
    for name in yolo_edu.__all__:
        assert getattr(yolo_edu, name).__name__ == name and name in page
    assert (
        yolo_edu.__version__
        == tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["version"]
    )


@pytest.mark.parametrize(
    ("guess", "advice"),
    [
        ("from yolo_edu import YOLO", "yolo_edu.load_detector"),
        ("yolo_edu.predict", r"detector\(image\)"),
        ("yolo_edu.val", "yolo_edu.evaluate"),
        ("yolo_edu.convert", "`convert_dataset`"),
        ("yolo_edu.save_detections('a', 'b', conf=0.5)", "Did you mean `confidence`"),
        ("yolo_edu.save_detections('a', 'b', max_det=5)", "Did you mean `max_detections`"),
        ("yolo_edu.convert_dataset('a', 'b', to='voc')", "Did you mean `format`"),
        ("yolo_edu.train('a', epoch=3)", "Did you mean `?epochs"),
        ("yolo_edu.train('a', overwite=True)", "Did you mean `overwrite`"),
        ("yolo_edu.train('a', classes=['a'])", r"'classes'\. docs/recipes"),
        ("yolo_edu.evolve_recipe('a', trial_minute=1)", "Did you mean `trial_minutes`"),
        ("yolo_edu.label", "Did you mean `label_images`"),
        ("yolo_edu.label_images('a', model='b')", "Did you mean `detector`"),
        ("yolo_edu.export_onnx('a', 'b', int8=True)", "dataset to calibrate on"),
        ("import yolo_edu.load; yolo_edu.load('a')", "yolo_edu.load_detector"),
        ("import yolo_edu.export; yolo_edu.export('a', format='onnx')", "yolo_edu.export_onnx"),
        ("import yolo_edu.augment; yolo_edu.augment('a')", "yolo_edu.augment_dataset"),
        ("from yolo_edu.inference.results import *; Detection('a', 1, (), 0).plot()", "not a list"),
    ],
)
def test_wrong_guess_names_the_right_call(guess, advice):
    with pytest.raises((AttributeError, ImportError, TypeError, yolo_edu.InputError), match=advice):
        exec(guess)


def test_save_detections_takes_a_list_with_equal_file_names(onnx_path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "ab":
        shutil.copytree(PHOTO.parent, name)
    output_directory = yolo_edu.save_detections(onnx_path, ["a/cat.jpg", tmp_path / "b/cat.jpg"], "out")
    assert sorted(path.as_posix() for path in output_directory.rglob("*.jpg")) == [
        "out/a/cat.jpg",
        "out/b/cat.jpg",
    ]
    for source in ([], ["a"], ["missing.jpg"], [0]):
        with pytest.raises(yolo_edu.InputError, match="paths of image files"):
            yolo_edu.save_detections(onnx_path, source)


def test_explicit_backgrounds_include_unlabelled_images_but_no_drafts(tmp_path):
    directory = shutil.copytree(PHOTO.parent, tmp_path / "photos")
    for name, accepted in (("cat", True), ("coffee", False)):
        width, height, *_ = read_header(directory / f"{name}.jpg")
        sidecar = Sidecar(width, height, [Box("cat", (10, 10, 200, 200))], accepted)
        write_sidecar(directory / f"{name}.jpg.boxes", sidecar)
    images = yolo_edu.read_dataset(directory, keep_unlabelled=True).split("train")
    assert {image.path.stem for image in images} == {"cat", "astronaut", "rocket"}
    assert len(yolo_edu.read_dataset(directory).split("train")) == 1
    recipe = override_recipe(load_recipe(), {"data": directory, "unlabelled": "background"})
    assert len(_load_dataset(recipe).split("train")) == 3
    yolo_edu.augment_dataset(directory, tmp_path / "out", copies=1, size=64, unlabelled="background")
    assert list((tmp_path / "out").rglob("rocket.jpg"))


def test_evolve_recipe_gives_each_trial_a_twentieth(monkeypatch):
    monkeypatch.setattr("yolo_edu.training.evolve.evolve", lambda recipe, *_, **__: recipe)
    recipe = yolo_edu.evolve_recipe("photos", minutes=60, seed=3)
    assert (recipe.minutes, recipe.seed, Path(recipe.data).name) == (3, 3, "photos")
    assert yolo_edu.evolve_recipe("photos", trial_minutes=2).minutes == 2


class InterruptAfterFirstEpoch(Callback):
    def on_step_end(self, run, *_):
        if run.epochs_done:
            raise KeyboardInterrupt


@pytest.mark.parametrize("data", ["photos", ["photos", "photos"]])
def test_run_records_its_data_and_resumes_from_another_directory(data, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "tests/stored/format-1/runs/split", tmp_path / "photos")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(KeyboardInterrupt):
        yolo_edu.train(data, "run", epochs=2, noplots=True, callbacks=[InterruptAfterFirstEpoch()])
    monkeypatch.chdir("run")
    assert yolo_edu.train(resume=tmp_path / "run").epochs_done == 2


def test_help_can_show_every_signature():
    functions = filter(inspect.isfunction, (getattr(yolo_edu, name) for name in yolo_edu.__all__))
    signatures = {function.__name__: inspect.signature(function) for function in functions}
    assert "data" in signatures["train"].parameters and "provider" in signatures["load_detector"].parameters
