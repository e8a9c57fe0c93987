"""Rewriting renamed names in a learner's code."""

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from yolo_edu.course.migration.rewriting import rewrite_sources

pytestmark = pytest.mark.usefixtures("example_table")

IMPORTS = "from yolo_edu.boxes import area\nfrom yolo_edu.run import Watcher, train\nimport numpy as np"
RENAMES = [
    ("area(x) + area (y)  # area", "compute_area(x) + compute_area (y)  # area"),
    ("print('面积😀', f'area {area(x)!r:>4}')", "print('面积😀', f'area {compute_area(x)!r:>4}')"),
    ("x = 1\r\ny = area(x)\r\n", "x = 1\r\ny = compute_area(x)\r\n"),
    ("area = area(x)\nprint(area)", "area = compute_area(x)\nprint(area)"),
    ("def f(area=area):\n    return area", "def f(area=compute_area):\n    return area"),
    ("[area for area in area(x)]", "[area for area in compute_area(x)]"),
    (
        "class A:\n    area = 1\n    def f(self): return area(1)",
        "class A:\n    area = 1\n    def f(self): return compute_area(1)",
    ),
    # Imports
    ("from yolo_edu.boxes import area as a\na(x)", "from yolo_edu.ops.boxes import compute_area as a\na(x)"),
    ("from yolo_edu import beds\nbeds.A", "from yolo_edu import cases\ncases.A"),
    (
        "from yolo_edu import boxes\nboxes.area(x).sum()",
        "from yolo_edu.ops import boxes\nboxes.compute_area(x).sum()",
    ),
    ("import os, yolo_edu.boxes as b\nb.area", "import os, yolo_edu.ops.boxes as b\nb.compute_area"),
    (
        "import yolo_edu.boxes\nyolo_edu.boxes.area(x)",
        "import yolo_edu.ops.boxes\nyolo_edu.ops.boxes.compute_area(x)",
    ),
    (
        "%%time\nimport yolo_edu.boxes as b\nb.iou(x)",
        "%%time\nimport yolo_edu.ops.overlap\nimport yolo_edu.ops.boxes as b\n"
        "yolo_edu.ops.overlap.compute_iou(x)",
    ),
    (
        "def f():\n    from yolo_edu.boxes import (\n        clip,  # mine\n"
        "        iou,\n    )\n    return iou",
        "def f():\n    from yolo_edu.ops.boxes import clip\n"
        "    from yolo_edu.ops.overlap import compute_iou  # mine\n    return compute_iou",
    ),
    (
        "from yolo_edu.boxes import *\niou(x)",
        "from yolo_edu.ops.overlap import compute_iou\nfrom yolo_edu.ops.boxes import *\ncompute_iou(x)",
    ),
    # Keywords and members
    ("train(x, watchers=watchers)", "train(x, callbacks=watchers)"),
    ("partial(train, watchers=[])", "partial(train, callbacks=[])"),
    (
        "run.steps[-1].rate, run.best.scores, run.scores",
        "run.steps[-1].learning_rate, run.best.metrics, run.scores",
    ),
    ("top = train(x).best\ntop.scores", "top = train(x).best\ntop.metrics"),
    (
        "replace(step, rate=1), step._replace(rate=1)",
        "replace(step, learning_rate=1), step._replace(learning_rate=1)",
    ),
    (
        "class A(Watcher):\n    def __init__(self): super().__init__(limit=1)\n"
        "class B(A):\n    def stepped(self): super().stepped()\nB().stepped()",
        "class A(Callback):\n    def __init__(self): super().__init__(max_count=1)\n"
        "class B(A):\n    def on_step_end(self): super().on_step_end()\nB().on_step_end()",
    ),
    # The lesson's own variables
    (
        "photo = 1\ndef f(): return photo\ndef g(photo): pass",
        "image = 1\ndef f(): return image\ndef g(photo): pass",
    ),
    ("def f():\n    global photo\n    photo = 2", "def f():\n    global image\n    image = 2"),
    # Magics and syntax errors
    ("%%timeit -n 1\narea(x)", "%%timeit -n 1\ncompute_area(x)"),
    ("%timeit -n 3 area(x)\ny = %time area(x)", "%timeit -n 3 compute_area(x)\ny = %time compute_area(x)"),
    ("!echo area\n%cd area\narea?", "!echo area\n%cd area\ncompute_area?"),
    ("%%writefile mine.py\nimport yolo_edu.boxes", "%%writefile mine.py\nimport yolo_edu.ops.boxes"),
    (
        "def f(x):\n    return area(x) * (1 -\n\narea(y)",
        "def f(x):\n    return compute_area(x) * (1 -\n\ncompute_area(y)",
    ),
    ("if area(x)\n  train(watchers=[], ", "if compute_area(x)\n  train(callbacks=[], "),
    ("print(step.rate", "print(step.learning_rate"),
]
OWN_NAMES = [
    "area = 3\nprint(area)",
    "def area(x): return area(x - 1)\narea(2)",
    "def f(x):\n    area = x * x\n    return area",
    "def f(*area): return area\ng = lambda area: area",
    "for area in range(3): print(area)",
    "from shapely import area\narea(x)",
    "x.area, f(area=1), 'area'",
    "def train(watchers): pass\ntrain(watchers=1)",
    "dict(watchers=1)",
    "Row = namedtuple('Row', 'name rate')\ndef f(row): return row.rate",
    "from yolo_edu import figures\nimport yolo_edu.plots\nfigures.rate(1), yolo_edu.plots.rate(1)",
    "np.rate, np.load(x).rate\nrecord = np.load(x)\nrecord.rate",
    "class A:\n    def __init__(self): self.rate = 1\n    def stepped(self): pass\n"
    "def f(a): return a.rate, a.stepped()",
    "class A(Base):\n    rate: float\nA(rate=1).rate",
    "%%bash\narea x",
]


@pytest.mark.parametrize(("source", "expected"), [*RENAMES, *((source, source) for source in OWN_NAMES)])
def test_only_our_names_are_rewritten(source, expected):
    assert rewrite_sources([IMPORTS, source], 0, "01_a.ipynb")[1] == expected


def test_name_conflict_keeps_the_old_name_as_an_alias():
    sources = ["from yolo_edu.boxes import area", "def compute_area(x): return area(x)"]
    assert rewrite_sources(sources, 0) == ["from yolo_edu.ops.boxes import compute_area as area", sources[1]]


def test_current_revision_is_not_rewritten():
    assert rewrite_sources([IMPORTS], 1) == [IMPORTS]


IDENTIFIERS = "area train watchers rate self super replace partial _replace __init__ yolo_edu boxes x 中"
KEYWORDS = "def class lambda for in import from as global async if del"
SYMBOLS = "( ) [ ] { } . , : = := += * ** @ % %% ! ? ; ' \" f' \\ 1"
TOKENS = f"{IDENTIFIERS} {KEYWORDS} {SYMBOLS}".split()


@settings(max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(
        st.sampled_from([*TOKENS, *(f"{token} " for token in TOKENS), "\n", "\n    ", "\r\n", "\f"]),
        min_size=4,
        max_size=30,
    )
)
def test_any_text_is_unchanged_apart_from_renames(tokens):
    source = "".join(tokens)
    rewritten = rewrite_sources([IMPORTS, source], 0)[1]
    for new, old in [
        ("compute_area", "area"),
        ("callbacks", "watchers"),
        ("learning_rate", "rate"),
        ("ops.", ""),
    ]:
        rewritten = rewritten.replace(new, old)
    assert rewritten == source or ("import" in source and "yolo_edu" in source)
