"""Hyperparameter evolution."""

import pytest

from yolo_edu.formats import write_dataset
from yolo_edu.training.evolve import evolve
from yolo_edu.training.recipes import load_recipe, override_recipe


def test_evolve_improves_fitness(tiny_dataset, tmp_path):
    recipe = override_recipe(load_recipe(), {"epochs": 1, "evolve": 60})
    file = evolve(recipe, tiny_dataset, tmp_path, evaluate=lambda candidate, _: -abs(candidate.box - 0.5))
    assert load_recipe(file).box == pytest.approx(0.5, abs=0.05)
    assert len((tmp_path / "trials.csv").read_bytes().splitlines()) == 61


def test_evolve_command_writes_a_recipe_that_train_accepts(run_cli, tiny_dataset, tmp_path):
    write_dataset(tiny_dataset, tmp_path / "data")
    run_cli("evolve", "data", "--minutes", 0.02, "--set", "epochs=1", "--out", "search", cwd=tmp_path)
    run_cli("train", "--recipe", "search/recipe.yaml", "--set", "noplots=true", cwd=tmp_path)
    assert (tmp_path / "runs/train-1/best.pt").is_file() and not list(tmp_path.glob("runs/*/*.png"))
