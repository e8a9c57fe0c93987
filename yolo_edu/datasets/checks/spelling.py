"""Finding rare class names that are one edit from a common one, such as "helmt" beside "helmet"."""

import re
from collections import defaultdict
from os.path import commonprefix

from yolo_edu.utils.arrays import Ints

MIN_COUNT_RATIO = 4  # of the common class's boxes to the rare one's
MAX_RARE_COUNT = 10  # boxes: a larger class is real, however small beside the others
MAX_SHORT_WORD_COUNT = 2  # the same for three letters of which one differs, as in "cat" and "car"


def find_misspellings(names: list[str], box_counts: Ints) -> dict[int, int]:
    """Map the id of each class that is probably misspelled to the id of the intended class."""
    class_ids_by_key = defaultdict(set)  # names one edit apart share a key, so not every pair is compared
    for class_id, name in enumerate(names):
        for key in _generate_deletions(name.casefold()) if box_counts[class_id] else ():
            class_ids_by_key[key].add(class_id)
    misspellings = {}
    for class_id, name in enumerate(names):
        if 0 < (count := box_counts[class_id]) <= MAX_RARE_COUNT:
            neighbor_ids = {
                other_id for key in _generate_deletions(name.casefold()) for other_id in class_ids_by_key[key]
            }
            common_ids = [
                other_id
                for other_id in neighbor_ids
                if box_counts[other_id] >= MIN_COUNT_RATIO * count and _is_typo(name, names[other_id], count)
            ]
            if len(common_ids) == 1:  # several are a family, such as "bolt", "boot" and "boat"
                misspellings[class_id] = common_ids[0]
    return misspellings


def _generate_deletions(name: str) -> set[str]:
    return {name[:index] + name[index + 1 :] for index in range(len(name) + 1)}


def _is_typo(rare_name: str, common_name: str, rare_count: int) -> bool:
    """Return whether one character was inserted, deleted or replaced, or two adjacent ones were swapped."""
    if len(common_name) < 3 or _remove_enumerators(rare_name) == _remove_enumerators(common_name):
        return False
    rare, common = rare_name.casefold(), common_name.casefold()
    start = len(commonprefix([rare, common]))  # noqa: RUF071
    is_short_word = len(common) == 3 and rare_count > MAX_SHORT_WORD_COUNT
    rare, common = rare[start:], common[start:]
    if rare[1:] == common[1:] and len(rare) == len(common):
        return bool(rare) and not is_short_word
    return rare[1:] == common or rare == common[1:] or rare == common[1::-1] + common[2:]


def _remove_enumerators(name: str) -> str:
    """Remove what distinguishes a family's members: "class2", "type B", "typeB", "grade+", "10H"."""
    return re.sub(r"\d+[A-Za-z]?\b|\d+|(?<![^\W_])[^\W_](?![^\W_])|(?<=[a-z])[A-Z]\b|[+#-]$", "", name)
