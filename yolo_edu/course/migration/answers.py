"""Migration of a saved answer, one of the modules in `my_detector`."""

import re

from yolo_edu.course.migration.renames import format_revision_comment
from yolo_edu.course.migration.rewriting import rewrite_sources

_REVISION_COMMENT = re.compile(r"^# yolo_edu revision: (\d+)\r?\n?", re.MULTILINE)


def migrate_answer(source: str) -> str:
    """Return `source` with the current names. It is returned unchanged if it uses no renamed name."""
    comment = _REVISION_COMMENT.search(source)
    (rewritten,) = rewrite_sources([source], int(comment[1]) if comment else 0)
    if rewritten == source:
        return source
    return f"{_REVISION_COMMENT.sub('', rewritten).rstrip()}\n{format_revision_comment()}"
