"""A run never destroys a user's file, shares its directory, or mixes its files with those of another run."""

import shutil
import subprocess
import sys
from itertools import count

import PIL.Image
import pytest
from paths import TESTS
from training_steps import make_failing_step

from yolo_edu.model.checkpoint import load_model
from yolo_edu.training.callbacks.base import Callback
from yolo_edu.training.evolve import evolve
from yolo_edu.training.recipes import load_recipe, override_recipe
from yolo_edu.training.run import train
from yolo_edu.training.run_directory import locking
from yolo_edu.training.run_directory.locking import OutputDirectory
from yolo_edu.utils.errors import InputError
from yolo_edu.utils.files.run_files import PLOT_FILE_NAMES, find_training_files

SETTINGS = {"recipe": "classic", "epochs": 1, "imgsz": 64, "batch_size": 4, "device": "cpu"}
STORED_RUN = TESTS / "stored/format-1/runs/classic"
EVOLVE_RECIPE = override_recipe(load_recipe(), {"epochs": 1, "evolve": 2})


@pytest.fixture(scope="module")
def finished_run(tiny_dataset, tmp_path_factory):
    return train(tiny_dataset, tmp_path_factory.mktemp("finished"), **SETTINGS, save_period=1).folder


@pytest.fixture
def run_directory(finished_run, tmp_path):
    return shutil.copytree(finished_run, tmp_path / "run")


def read_files(directory):
    paths = directory.rglob("*")
    return {path.relative_to(directory).as_posix(): path.is_file() and path.read_bytes() for path in paths}


@pytest.mark.parametrize("options", [{}, {"overwrite": True}, {"exist_ok": True}])
@pytest.mark.parametrize("has_run", [False, True])
def test_user_file_with_an_output_name_is_never_replaced(
    tiny_dataset, run_directory, tmp_path, options, has_run
):
    directory = run_directory if has_run else tmp_path
    names = ["results.csv", "steps.csv", "settings.yaml", "best.pt", "last.pt", "resume.pt", "round-1.pt"]
    for name in [*names, *PLOT_FILE_NAMES]:
        path = directory / name
        original = path.read_bytes() if path.exists() else None
        if name in PLOT_FILE_NAMES:
            PIL.Image.new("RGB", (8, 8)).save(path)
        else:
            path.write_text("recipe: fast\nmax_zoom: 2\n", "utf-8")
        expected = read_files(directory)
        with pytest.raises(InputError, match=f"would replace .*{name}") as raised:
            train(tiny_dataset, directory, **SETTINGS, **options, save_period=1)
        assert read_files(directory) == expected and "--overwrite" not in str(raised.value)
        path.unlink()
        if original:
            path.write_bytes(original)


def test_interrupted_replacement_keeps_user_files_and_no_stale_output(tiny_dataset, run_directory):
    user_names = {"notes.txt", "round-7.pt", "best.onnx", "events.out.tfevents.1.other", "confidence.png"}
    for name in user_names:
        (run_directory / name).write_bytes(b"user data")
    with pytest.raises(KeyboardInterrupt):
        train(
            tiny_dataset,
            run_directory,
            **SETTINGS,
            overwrite=True,
            default_callbacks=False,
            step=make_failing_step(1),
        )
    files = read_files(run_directory)
    assert files.keys() == user_names | {"best.pt", "last.pt", "resume.pt", "settings.yaml"}
    assert files["best.pt"] == files["last.pt"]
    assert {files[name] for name in user_names} == {b"user data"}


def test_resume_does_not_replace_a_user_file(tiny_dataset, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        train(tiny_dataset, tmp_path, **SETTINGS, default_callbacks=False, step=make_failing_step(1))
    (tmp_path / "results.csv").write_bytes(b"user data")
    expected = read_files(tmp_path)
    with pytest.raises(InputError, match=r"would replace results\.csv"):
        train(tiny_dataset, resume=tmp_path)
    assert read_files(tmp_path) == expected


@pytest.mark.parametrize("error", [KeyboardInterrupt, MemoryError, InputError])
def test_failure_before_the_first_step_restores_the_previous_run(tiny_dataset, run_directory, error):
    expected = read_files(run_directory)
    options = {"weights": run_directory / "best.pt", "noplots": True, "step": make_failing_step(0, error)}
    with pytest.raises(error):
        train(tiny_dataset, run_directory, **SETTINGS, overwrite=True, **options)
    assert read_files(run_directory) == expected


@pytest.mark.parametrize("rename_count", [0, 1, 5, 16, 17])
def test_killed_replacement_is_rolled_back(run_directory, monkeypatch, rename_count):
    expected, indices = read_files(run_directory), count()
    output = OutputDirectory(run_directory, "train", find_training_files)

    def rename_until_killed(source, target):
        if next(indices) == rename_count:
            raise SystemExit
        source.rename(target)

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(locking, "rename_path", rename_until_killed)
        output.back_up_run()
        shutil.copytree(STORED_RUN, run_directory, dirs_exist_ok=True)  # the new run's files
        raise SystemExit
    with output.lock():
        pass
    assert read_files(run_directory) == expected


def test_fine_tuning_in_place_resumes_from_a_copy_of_the_weights(tiny_dataset, run_directory):
    expected = (weights := run_directory / "best.pt").read_bytes()
    options = {"weights": weights, "default_callbacks": False, "step": make_failing_step(1)}
    with pytest.raises(KeyboardInterrupt):
        train(tiny_dataset, run_directory, **SETTINGS, overwrite=True, **options)
    assert (run_directory / "initial.pt").read_bytes() == expected != (run_directory / "last.pt").read_bytes()
    assert len(train(tiny_dataset, resume=run_directory, default_callbacks=False).steps) == 2


def test_run_of_the_first_release_is_replaced_only_with_overwrite(tiny_dataset, tmp_path):
    shutil.copytree(STORED_RUN, tmp_path, dirs_exist_ok=True)
    with pytest.raises(InputError, match="--overwrite"):
        train(tiny_dataset, tmp_path, **SETTINGS)
    train(tiny_dataset, tmp_path, **SETTINGS, overwrite=True, default_callbacks=False)
    assert read_files(tmp_path).keys() == {"best.pt", "last.pt", "settings.yaml"}
    assert load_model(tmp_path / "best.pt").names == tiny_dataset.names


def test_live_run_excludes_other_runs(tiny_dataset, tmp_path):
    class ConcurrentCallback(Callback):
        def on_step_end(self, run, batch, progress):
            for options in ({"out": tmp_path, "overwrite": True}, {"resume": tmp_path}):
                with pytest.raises(InputError, match="Another run"):
                    train(tiny_dataset, **options)
            with pytest.raises(InputError, match="Another run"):
                evolve(EVOLVE_RECIPE, tiny_dataset, tmp_path, overwrite=True)

    assert len(train(tiny_dataset, tmp_path, **SETTINGS, callbacks=[ConcurrentCallback()]).steps) == 2


def test_lock_ends_with_its_process(tmp_path):
    source = f"""
from pathlib import Path
from yolo_edu.training.run_directory.locking import OutputDirectory
with OutputDirectory(Path({str(tmp_path)!r}), "train", lambda directory: []).lock():
    input("locked\\n")
"""
    output = OutputDirectory(tmp_path, "train", find_training_files)
    with subprocess.Popen(
        [sys.executable, "-c", source], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as child:
        assert child.stdout.readline().strip() == b"locked"
        with pytest.raises(InputError, match="Another run"), output.lock():
            pass
        child.kill()
        child.wait()
    with output.lock():
        pass
    assert read_files(tmp_path) == {}


@pytest.mark.parametrize("name", ["trials.csv", "recipe.yaml"])
def test_evolve_never_replaces_a_user_file(tiny_dataset, tmp_path, name):
    (tmp_path / name).write_bytes(b"recipe: fast\n")
    with pytest.raises(InputError, match=f"would replace {name}"):
        evolve(EVOLVE_RECIPE, tiny_dataset, tmp_path, overwrite=True)
    assert read_files(tmp_path) == {name: b"recipe: fast\n"}


def test_evolve_replaces_a_search_only_after_its_first_trial(tiny_dataset, tmp_path):
    evolve(EVOLVE_RECIPE, tiny_dataset, tmp_path, evaluate=lambda *_: 0.25)
    expected = read_files(tmp_path)
    with pytest.raises(InputError, match="--overwrite"):
        evolve(EVOLVE_RECIPE, tiny_dataset, tmp_path)
    with pytest.raises(ZeroDivisionError):
        evolve(EVOLVE_RECIPE, tiny_dataset, tmp_path, overwrite=True, evaluate=lambda *_: 1 / 0)
    assert read_files(tmp_path) == expected
    evolve(EVOLVE_RECIPE, tiny_dataset, tmp_path, overwrite=True, evaluate=lambda *_: 0.75)
    assert (
        read_files(tmp_path).keys() == expected.keys() and b"1,0.7500" in read_files(tmp_path)["trials.csv"]
    )
