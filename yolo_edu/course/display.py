"""Notebook output for lessons: figures with alt text, Markdown and the package's source code."""

import inspect
import textwrap
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # `yolo-edu progress` imports this module, and needs neither matplotlib nor IPython
    from matplotlib.figure import Figure

WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"  # the MIME type that needs a running kernel


def show(figure: Figure, *, alt: str) -> None:
    """Display a figure from `plots.style.subplots`. `alt` is its alternative text, for screen readers."""
    from yolo_edu.plots.inline import build_figure_output

    show_bundle(build_figure_output(figure, alt=alt))


def show_markdown(text: str) -> None:
    show_bundle({"text/markdown": text})


def show_bundle(mime_bundle: dict[str, Any]) -> None:
    from IPython.display import display

    display(mime_bundle, raw=True)


def show_source(*definitions: Callable[..., Any]) -> None:
    """Display the source code of each of `definitions`: functions, methods or classes."""
    for definition in definitions:
        source = textwrap.dedent(inspect.getsource(definition))
        is_package = hasattr(inspect.getmodule(definition), "__path__")
        path = definition.__module__.replace(".", "/") + ("/__init__.py" if is_package else ".py")
        # Every notebook viewer highlights Markdown, and nbval compares it as text.
        show_markdown(f"From `{path}`:\n\n```python\n{source}```")
