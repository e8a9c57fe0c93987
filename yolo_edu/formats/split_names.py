"""Infer a split from the name of a directory or file, such as `valid`, `train2017` or `test_photos`."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache

PathKey = tuple[str, ...]  # normalized path components: see `file_index`

SPLITS = ("train", "val", "test")
# Names that state what a directory contains, not which part of the dataset it is.
CONTENT_NAME_PATTERN = "images?|imgs?|jpegimages|labels?|annotations?|instances|xmls?|obj|data|set"

_SPLIT_NAME = re.compile(
    rf"(?:(?:{CONTENT_NAME_PATTERN})[_ -])?"
    "(?:(train(?:ing|val)?|default)|(val(?:id|idation)?)|(test(?:ing)?))"
    rf"(?:[_ -]?(?:{CONTENT_NAME_PATTERN}|\d{{4}}))?"
)
_NEGATED_TRAIN = "(?:(?:do ?)?no[nt]?|never) ?(?:for ?)?train(?:ing)?"
_SPLIT_TOKENS = {  # in order of priority
    "test": f"tests?|testing|h[eo]ld ?(?:out|back)|unseen|{_NEGATED_TRAIN}",
    "train": "train(?:ing|val)?",
    "val": "val|valid|validat(?:e|ion)|dev|eval|evaluat(?:e|ion)",
}
_GENERIC_NOUN = "(?:photo|pic|picture|image|img|frame|sample|data|dataset|set|split|file)s?"


@lru_cache(4096)
def parse_split_name(name: str) -> str | None:
    """Return the split of a conventional name such as `valid`, `train2017` or `obj_Test_data`."""
    match = _SPLIT_NAME.fullmatch(name.lower())
    return SPLITS[match.lastindex - 1] if match and match.lastindex else None


def infer_split(name: str, *, is_beside_train: bool) -> str | None:
    """Return the split of a free-form name such as `test_photos`, `eval` or `holdout2`.

    Other words, as in `test_tubes`, are accepted only if `is_beside_train`.
    """
    words = " ".join(re.findall(r"[^\W\d_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower()))
    other_word = r"\w+" if is_beside_train else _GENERIC_NOUN
    for split, token in _SPLIT_TOKENS.items():
        if re.fullmatch(f"(?:{other_word} )*(?:{token})(?:{_GENERIC_NOUN})?(?: {other_word})*", words):
            return split
    return None


def assign_directory_splits(directories: Iterable[PathKey]) -> dict[PathKey, str | None]:
    """Infer splits from the names of sibling directories. None marks an unknown name beside train."""
    children: dict[PathKey, set[str]] = defaultdict(set)
    for directory in directories:
        for depth, name in enumerate((*directory, "")):  # "" stands for the images in the directory itself
            children[directory[:depth]].add(name)
    directory_splits: dict[PathKey, str | None] = {}
    for parent, names in children.items():
        has_train = any(infer_split(name, is_beside_train=False) == "train" for name in names)
        splits = {name: infer_split(name, is_beside_train=has_train) for name in names}
        if len(set(splits.values())) > 1 and not set(parent) & set(SPLITS):
            for name, split in splits.items():
                if name and (split or has_train):
                    is_second_val = name.startswith("eval") and "val" in names
                    directory_splits[*parent, name] = "test" if is_second_val else split
    return directory_splits
