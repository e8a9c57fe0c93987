import pytest
from msgspec.structs import replace
from paths import TESTS

from yolo_edu.training.recipes import apply_yolov5_file, dump_recipe, load_recipe, override_recipe
from yolo_edu.utils.errors import InputError

REFERENCE = TESTS / "reference"
CLASSIC = load_recipe("classic")


def test_classic_recipe_equals_yolov5_hyp_file():
    assert apply_yolov5_file(CLASSIC, REFERENCE / "hyp.yaml") == CLASSIC


def test_opt_file_with_windows_paths():
    expected = {"weights": "yolov5s.pt", "data": "data/coco128.yaml", "epochs": 100, "freeze": [0]}
    expected |= {"project": "runs/train", "name": "exp"}
    assert apply_yolov5_file(CLASSIC, REFERENCE / "opt.yaml") == override_recipe(CLASSIC, expected)


@pytest.mark.parametrize("hyp", ["{lr0: 0.5, copy_paste: 0}", "hyps\\mine.yaml", "./hyps/mine.yaml"])
def test_opt_file_embeds_or_references_hyp(tmp_path, hyp):
    (tmp_path / "hyps").mkdir()
    (tmp_path / "hyps" / "mine.yaml").write_text("lr0: 5e-1")
    (tmp_path / "opt.yaml").write_text(f"hyp: {hyp}")
    assert apply_yolov5_file(CLASSIC, tmp_path / "opt.yaml").lr0 == 0.5


@pytest.mark.parametrize("name", ["fast", "classic"])
def test_recipe_round_trips_through_yaml(tmp_path, name):
    recipe = override_recipe(
        load_recipe(name), {"freeze": "1, 3", "name": "实验 1", "minutes": "2", "device": 0, "lr0": 1e-5}
    )
    (tmp_path / "mine.yaml").write_text(dump_recipe(recipe), "utf-8")
    assert load_recipe(tmp_path / "mine.yaml") == recipe
    assert (recipe.freeze, recipe.minutes, recipe.device) == ((1, 3), 2, "0")


def test_alternative_yaml_spellings(tmp_path):
    (tmp_path / "mine.yaml").write_text(
        "recipe: Classic\nlr0: .5\ncos_lr: yes\nrect: Off\nname: no\ndata: .5"
    )
    expected = {"lr0": 0.5, "cos_lr": True, "rect": False, "name": "no", "data": ".5"}
    assert load_recipe(tmp_path / "mine.yaml") == replace(CLASSIC, **expected)


def test_opt_file_of_pypi_yolov5(tmp_path):
    (tmp_path / "opt.yaml").write_text("neptune_token: null\nhf_private: false\nroboflow_upload: false")
    assert apply_yolov5_file(CLASSIC, tmp_path / "opt.yaml") == CLASSIC


def test_minutes_override_epochs():
    recipe = override_recipe(override_recipe(CLASSIC, {"epochs": 100}), {"minutes": 2})
    assert (recipe.minutes, recipe.epochs) == (2, None)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("mosiac: 1", "Did you mean `mosaic`"),
        ("muon_lr: 1", "fast recipe"),
        ("mosaic: 2", "mosaic cannot be '2'"),
        ("lr0: fast", "lr0 cannot be 'fast'"),
        ("lr0: .nan", "lr0 cannot"),
        ("lr0:", "lr0 cannot"),
        ("freeze: [a]", "freeze cannot"),
        ("optimizer: Lion", "optimizer cannot"),
        ("quad: true", "quad is"),
        ("bucket: mine", "bucket is"),
        ("iou_t: 0.5", "iou_t is ignored"),
        ("copy_paste: 0.1", "copy_paste needs"),
        ("local_rank: -10", "local_rank is"),
        ("save_dir: elsewhere", "save_dir is ignored"),
        ("rect: true\nimage_weights: true", "Choose one"),
        ("hyp: opt.yaml", "hyp"),
    ],
)
def test_invalid_setting_error_names_the_key(tmp_path, line, message):
    (tmp_path / "opt.yaml").write_text(line)
    with pytest.raises(InputError, match=f"opt.yaml.*{message}"):
        apply_yolov5_file(CLASSIC, tmp_path / "opt.yaml")
