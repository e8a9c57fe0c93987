"""Recipes from files and from the command line, with errors that name the setting."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec
import yaml

from yolo_edu.training.recipes.settings import ClassicRecipe, FastRecipe, Recipe
from yolo_edu.utils.errors import InputError
from yolo_edu.utils.keywords import format_suggestion
from yolo_edu.utils.text import load_yaml

RECIPE_TYPES: dict[str, type[Recipe]] = {"fast": FastRecipe, "classic": ClassicRecipe}
NULL_SPELLINGS = ("", "~", "null", "None")
PATH_KEYS = ("data", "weights", "cfg", "hyp", "project", "name", "resume")
BOOLEAN_SPELLINGS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
ONLINE_SERVICE = "is for an online service"

# YOLOv5's keys that have no effect here: the value at which they have none upstream either, and why.
UNUSED_KEYS: dict[str, tuple[Any, str]] = {
    **dict.fromkeys(("bucket", "entity", "s3_upload_dir", "roboflow_token"), (None, ONLINE_SERVICE)),
    **dict.fromkeys(("neptune_token", "neptune_project", "neptune_resume_id"), (None, ONLINE_SERVICE)),
    **dict.fromkeys(("hf_token", "hf_model_id", "hf_dataset_id"), (None, ONLINE_SERVICE)),
    **dict.fromkeys(("upload_dataset", "hf_private", "roboflow_upload"), (False, ONLINE_SERVICE)),
    "bbox_interval": (-1, ONLINE_SERVICE),
    "artifact_alias": ("latest", ONLINE_SERVICE),
    "ndjson_console": (False, "is for another log format"),
    "ndjson_file": (False, "is for another log format"),
    "quad": (False, "is an experiment of upstream's"),
    "copy_paste": (0.0, "needs segmentation masks, and our labels are boxes"),
    "iou_t": (0.2, "is ignored by YOLOv5 itself"),
    "local_rank": (-1, "is torchrun's to set"),
}


def load_recipe(name_or_file: str | Path = "fast") -> Recipe:
    """Read fast, classic, or a YAML file. A file changes the recipe that its `recipe:` names."""
    if isinstance(name_or_file, str) and name_or_file in RECIPE_TYPES:
        settings = load_yaml(Path(__file__).with_name(f"{name_or_file}.yaml"), dict[str, Any])
        return _convert_settings(settings, RECIPE_TYPES[name_or_file])
    if not Path(name_or_file).is_file():
        raise InputError(f"{name_or_file} is neither a recipe ({', '.join(RECIPE_TYPES)}) nor a YAML file.")
    settings = load_yaml(Path(name_or_file), dict[str, Any])
    with _prefix_errors(name_or_file):
        if (kind := str(settings.pop("recipe", None)).lower()) not in RECIPE_TYPES:
            raise InputError("it needs the line `recipe: fast` or `recipe: classic`.")
        return override_recipe(load_recipe(kind), settings)


def override_recipe(recipe: Recipe, settings: Mapping[str, Any]) -> Recipe:
    """Return a copy of `recipe` with `settings`. Values may be strings, as they are on a command line."""
    merged = msgspec.structs.asdict(recipe)
    if "minutes" in settings or "epochs" in settings:  # a new length replaces the old, whichever its unit
        merged |= {"minutes": None, "epochs": None}
    for key, value in settings.items():
        if key in merged:
            merged[key] = value
        else:
            _check_unknown_key(key, value, recipe)
    recipe = _convert_settings(merged, type(recipe))
    if recipe.minutes and recipe.epochs:
        raise InputError("Give minutes or epochs, not both.")
    return recipe


def apply_yolov5_file(recipe: Recipe, file: Path) -> Recipe:
    """Override `recipe` with a hyp.yaml or an opt.yaml, whose `hyp` is a file name or a mapping."""
    settings = load_yaml(file, dict[str, Any])
    with _prefix_errors(file):
        hyp = _normalize_value("hyp", settings.pop("hyp", None))
        if isinstance(hyp, str):
            hyp_file = Path(hyp)
            hyp = load_yaml(hyp_file if hyp_file.exists() else file.parent / hyp_file, dict[str, Any])
        recipe = override_recipe(recipe, msgspec.convert(hyp or {}, dict[str, Any]))
        # Upstream records save_dir, and never reads it.
        save_dir = _normalize_value("project", settings.pop("save_dir", None))
        recipe = override_recipe(recipe, settings)
        if save_dir and not str(save_dir).startswith(f"{recipe.project}/{recipe.name}"):
            raise InputError("save_dir is ignored by YOLOv5 itself. Set project and name, and remove it.")
    return recipe


def dump_recipe(recipe: Recipe) -> str:
    """Serialize every setting as YAML that `load_recipe` reads back."""
    return yaml.safe_dump(msgspec.to_builtins(recipe), allow_unicode=True, sort_keys=False)


def _convert_settings(settings: Mapping[str, Any], kind: type[Recipe]) -> Recipe:
    try:
        return msgspec.convert(
            {key: _normalize_value(key, value) for key, value in settings.items()}, kind, strict=False
        )
    except msgspec.ValidationError as error:
        cause, _, key = str(error).partition(" - at `$.")
        key = key.rstrip("`").partition("[")[0]
        raise InputError(f"{key} cannot be {settings[key]!r}: {cause}." if key else f"{cause}.") from error


def _normalize_value(key: str, value: Any) -> Any:
    """Convert the alternative spellings of null, booleans, lists, decimals and paths to one form."""
    value = str(value) if isinstance(value, Path) or (key == "device" and value is not None) else value
    if key == "freeze" and not isinstance(value, list | tuple):
        return str("" if value in (None, *NULL_SPELLINGS) else value).strip("[]").replace(",", " ").split()
    if key == "data" and isinstance(value, list | tuple):
        return [_normalize_value(key, path) for path in value]
    if not isinstance(value, str):
        return value
    if value in NULL_SPELLINGS:
        return None
    if key not in PATH_KEYS:
        return BOOLEAN_SPELLINGS.get(value.lower(), re.sub(r"^\.(?=\d)", "0.", value))
    text = value.replace("\\", "/")
    return BOOLEAN_SPELLINGS.get(text.lower(), text) if key == "resume" else text


def _check_unknown_key(key: str, value: Any, recipe: Recipe) -> None:
    if key in UNUSED_KEYS:
        neutral_value, reason = UNUSED_KEYS[key]
        with suppress(TypeError, ValueError):
            value = float(value)
        if _normalize_value(key, value) != neutral_value:
            raise InputError(f"{key} {reason}. Remove it, or leave it at {neutral_value}.")
        return
    for name, kind in RECIPE_TYPES.items():
        if key in kind.__struct_fields__:
            raise InputError(
                f"{key} is a setting of the {name} recipe. Add --recipe {name} (`recipe={name!r}`)."
            )
    raise InputError(f"There is no setting {key!r}.{format_suggestion(key, recipe.__struct_fields__)}")


@contextmanager
def _prefix_errors(file: str | Path) -> Iterator[None]:
    try:
        yield
    except (InputError, msgspec.ValidationError) as error:
        raise InputError(f"{file}: {error}") from error
