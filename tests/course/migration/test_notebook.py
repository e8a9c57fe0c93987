"""Moving a learner's work into an edition whose text, order and exercises have changed."""

import json
import re

import nbformat
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output

from yolo_edu.course.migration.editions import Edition, extract_cells
from yolo_edu.course.migration.notebook import APPENDIX_HEADING, RESTORED_COMMENT, migrate_notebook

pytestmark = pytest.mark.usefixtures("example_table")


def make_exercise(name, function, body="raise NotImplementedError"):
    return f"def {function}(x):\n    {body}\n\nexercises.{name}.check({function})"


OLD = {  # a source that starts with "#" is Markdown
    "title": "# Boxes\nA box has four numbers.",
    "imports": "import math\nfrom yolo_edu import exercises\nfrom yolo_edu.boxes import area",
    "example": "photo = load(1)\nscale = 2\nshow(photo, scale, alt='A cup')",
    "centre text": "## Find the middle",
    "centre": make_exercise("CENTRE", "centre"),
    "table": "table = {}\ntable['root'] = math.sqrt(scale)\nprint(table)",
    "cut text": "## Cut it out",
    "cut": make_exercise("CUT", "cut"),
    "flip text": "## Turn it over",
    "flip": make_exercise("FLIP", "flip"),
    "summary": "## Key points\n- Corners come first.\n- Draw every label.",
}
NEW = {
    "title": "# Bounding rectangles\nWhere is the object?",
    "imports": "from yolo_edu import exercises\nfrom yolo_edu.ops.boxes import clip",
    "flip text": "## Horizontal mirroring",
    "flip": make_exercise("FLIP", "flip_boxes"),
    "example": "image = load(1)\nscale = 2\nshow(image, scale, alt='One coffee cup')",
    "added": make_exercise("SHIFT", "shift"),
    "center text": "## Midpoint coordinates",
    "center": make_exercise("CENTER", "compute_center"),
    "clip": "clip(boxes_xyxy)",
    "summary": "## Key points\n- Corners come first.\n- Plot every label.",
}


def make_notebook(sources):
    return new_notebook(
        cells=[(new_markdown_cell if text.startswith("#") else new_code_cell)(text) for text in sources]
    )


def migrate_to_new_edition(notebook):
    edition = Edition("01_a.ipynb", 0, extract_cells(make_notebook(OLD.values())))
    migrated = migrate_notebook(notebook, edition, make_notebook(NEW.values()))
    nbformat.validate(migrated := json.loads(json.dumps(migrated)))
    assert len({cell["id"] for cell in migrated["cells"]}) == len(migrated["cells"])
    return migrated


def list_sources(lesson, changes):
    """Return the sources of `lesson`. `changes` maps a cell's key to the sources that replace it."""
    return [text for key, source in lesson.items() for text in changes.get(key, [source])]


def make_restore_cell(*statements):
    return "\n".join([RESTORED_COMMENT, *statements])


CASES = {
    "deleted cells return": ({"example": [], "flip": []}, {}),
    "answers follow their exercises": (
        {
            "centre": [make_exercise("CENTRE", "centre", "return x / 2")],
            "flip": [make_exercise("FLIP", "f", "return -x")],
        },
        {
            "center": [make_exercise("CENTER", "compute_center", "return x / 2")],
            "flip": [make_exercise("FLIP", "f", "return -x")],
        },
    ),
    "answer without its check": (
        {"flip": ["def flip(x):\n    raise NotImplementedError(x)"]},
        {"flip": ["def flip(x):\n    raise NotImplementedError(x)"]},
    ),
    "added cells stay beside their neighbors": (
        {"title": ["# Mine", OLD["title"]], "centre": ["print(1)", OLD["centre"], "# Why?", "print(2)"]},
        {"title": ["# Mine", NEW["title"]], "center": ["print(1)", NEW["center"], "# Why?", "print(2)"]},
    ),
    "line added to our text": (
        {"summary": [OLD["summary"].replace("first.", "first.\n- Ask Ada.")]},
        {"summary": [NEW["summary"], "- Ask Ada."]},
    ),
    "edit is merged": (
        {"example": [OLD["example"].replace("= 2", "= 3")], "imports": [OLD["imports"] + "\nimport os"]},
        {"example": [NEW["example"].replace("= 2", "= 3")], "imports": [NEW["imports"] + "\nimport os"]},
    ),
    "conflicting edit follows our cell": (
        {"example": [OLD["example"].replace("A cup", "Mine")]},
        {"example": [NEW["example"], "image = load(1)\nscale = 2\nshow(image, scale, alt='Mine')"]},
    ),
    "conflicting import keeps only the edited line": (
        {"imports": [OLD["imports"].replace("math", "math, os")]},
        {"imports": [NEW["imports"], "import math, os"]},
    ),
    "dropped import and variable are restored": (
        {"summary": [OLD["summary"], "area(table['root'])", "area(table)"]},
        {
            "summary": [
                NEW["summary"],
                make_restore_cell(
                    "from yolo_edu.ops.boxes import compute_area",
                    *("table = {}", "import math", "table['root'] = math.sqrt(scale)"),
                ),
                "compute_area(table['root'])",
                "compute_area(table)",
            ]
        },
    ),
    "the learner and the new edition use one name for different values": (
        {"flip": [OLD["flip"], "image = 'mine'"], "summary": [OLD["summary"], "print(image)"]},
        {
            "flip": [NEW["flip"], "image = 'mine'"],
            "summary": [NEW["summary"], make_restore_cell("image = 'mine'"), "print(image)"],
        },
    ),
    "the learner's name does not shadow the new edition's": (
        {"table": [OLD["table"], "clip = 'mine'"]},
        {
            "center": [NEW["center"], "clip = 'mine'"],
            "clip": [make_restore_cell("from yolo_edu.ops.boxes import clip"), NEW["clip"]],
        },
    ),
    "removed exercise goes to the appendix, and still serves other answers": (
        {
            "cut": [make_exercise("CUT", "cut", "return x[1:]"), "# Slices!"],
            "flip": [make_exercise("FLIP", "f", "return cut(x)")],
        },
        {
            "flip": [
                make_restore_cell("def cut(x):\n    return x[1:]"),
                make_exercise("FLIP", "f", "return cut(x)"),
            ],
            "summary": [
                NEW["summary"],
                APPENDIX_HEADING,
                "def cut(x):\n    return x[1:]\n\nexercises.CUT.check(cut)",
                "# Slices!",
            ],
        },
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_work_is_placed_in_the_new_edition(name):
    edits, expected = CASES[name]
    migrated = migrate_to_new_edition(make_notebook(list_sources(OLD, edits)))
    assert [cell.source for cell in extract_cells(migrated)] == list_sources(NEW, expected)


def test_only_cells_with_old_lesson_code_may_raise():
    edits = {
        "example": [OLD["example"].replace("A cup", "Mine"), "print(1)"],
        "summary": [OLD["summary"], "area(1)"],
    }
    cells = migrate_to_new_edition(make_notebook(list_sources(OLD, edits)))["cells"]
    tagged = ["".join(cell["source"]) for cell in cells if cell["metadata"] == {"tags": ["raises-exception"]}]
    assert [source.splitlines()[-1] for source in tagged] == [
        "show(image, scale, alt='Mine')",
        "from yolo_edu.ops.boxes import compute_area",
        "compute_area(1)",
    ]


def test_outputs_attachments_and_tags_are_kept():
    notebook = make_notebook(OLD.values())
    output, attachments = new_output("stream", text="0.93"), {"a.png": {"image/png": "AAAA"}}
    notebook.cells[-1].update(source=OLD["summary"] + "\n![](attachment:a.png)", attachments=attachments)
    notebook.cells.append(new_code_cell("print(0.93)", outputs=[output], metadata={"tags": ["mine"]}))
    note, code = migrate_to_new_edition(notebook)["cells"][-2:]
    assert (note["attachments"], code["outputs"], code["metadata"]) == (
        attachments,
        [output],
        {"tags": ["mine"]},
    )


OPERATIONS = [
    "insert line",
    "extend line",
    "replace line",
    "add code",
    "add note",
    "duplicate",
    "move",
    "delete",
]
TEMPLATES = ["{} = area(photo)", "# {}", "    return ({}", "import {}", "%time {}", "exercises.CUT.check({})"]


@settings(max_examples=100, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(
        st.tuples(
            st.sampled_from(OPERATIONS), st.sampled_from(TEMPLATES), st.integers(0, 30), st.integers(0, 30)
        ),
        max_size=10,
    )
)
def test_no_learner_text_is_lost(operations):
    cells = (notebook := make_notebook(OLD.values())).cells
    for number, (operation, template, cell_index, position) in enumerate(operations):
        text, cell = template.format(f"marker{number}"), cells[cell_index % len(cells)]
        lines = cell.source.split("\n")
        match operation:
            case "insert line":
                lines.insert(position % (len(lines) + 1), text)
            case "extend line":
                lines[position % len(lines)] += f"  # {text}"
            case "replace line":
                lines[position % len(lines)] = text
            case "add code" | "add note":
                cells.insert(
                    position, (new_code_cell if operation == "add code" else new_markdown_cell)(text)
                )
            case "duplicate":
                cells.insert(position, new_code_cell(f"{cell.source}\n{text}"))
            case "move" | "delete":
                cells.remove(cell)
                cells[position:position] = [cell] if operation == "move" else []
        cell.source = "\n".join(lines)

    def find_markers(notebook):
        return {
            marker for cell in extract_cells(notebook) for marker in re.findall(r"marker\d+", cell.source)
        }

    migrated = migrate_to_new_edition(notebook)
    assert find_markers(migrated) == find_markers(notebook)
    assert NEW["added"] in [cell.source for cell in extract_cells(migrated)]
