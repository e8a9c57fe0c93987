"""The widget base: controls, an image, a caption, and a static copy for readers without a kernel."""

import html
import io
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import ipywidgets  # type: ignore[import-untyped]
from IPython.display import display
from matplotlib.figure import Figure

from yolo_edu.course.display import WIDGET_VIEW
from yolo_edu.course.widgets.canvas import BlitCanvas
from yolo_edu.plots.inline import build_image_output

STATIC_NOTE = "This is a static image. Run the cell in JupyterLab to get its controls."
DISCONNECTED_NOTE = "These controls have lost their kernel. Run this cell again to get them back."
# ipywidgets marks a widget whose kernel restarted. Of a kernel that shut down, only the toolbar's icon tells.
DISCONNECTED_SELECTOR = (
    ":is(.jupyter-widgets-disconnected, "
    '.jp-NotebookPanel:has(.jp-Notebook-ExecutionIndicator [data-icon$="offline-bolt"]) .widget-vbox)'
)
# The image shrinks until the widget fits between JupyterLab's bars, which take 121 px of the page's height.
LIVE_STYLE = """
.static-{name}, .jp-OutputArea-child:has(.static-{name}) {{display: none}}
.live-{name} {{max-height: calc(100vh - 130px)}}
.live-{name} > * {{flex-shrink: 0}}
.live-{name} > img {{flex-shrink: 1; min-height: 200px; object-fit: contain; object-position: left top}}
.live-{name} .widget-readout {{min-width: 48px; width: 48px}}
.live-{name} > .lesson-widget-warning {{display: none}}
.live-{name}{disconnected} > .lesson-widget-warning {{display: flex}}
.live-{name}{disconnected} > .widget-box {{opacity: 0.4; pointer-events: none}}
.live-{name}::before, .live-{name} .jupyter-widgets-disconnected::before {{display: none}}
"""


class InteractiveWidget:
    """On each change of a control, `draw(**values)` plots on `figure` and returns the caption as HTML.

    Set `measured` if the caption contains a network's outputs, whose last digits depend on the processor.
    """

    def __init__(
        self,
        name: str,
        figure: Figure,
        draw: Callable[..., str],
        controls: Mapping[str, Any],
        *,
        alt: str,
        buttons: Sequence[Any] = (),
        measured: bool = False,
    ) -> None:
        self.name, self.canvas, self.draw, self.controls = name, BlitCanvas(figure), draw, controls
        self.alt, self.buttons, self.measured = alt, buttons, measured
        self.image = ipywidgets.Image(format="jpeg", layout={"align_self": "flex-start"})
        self.caption = ipywidgets.HTML()
        self._observe_controls()

    def _observe_controls(self) -> None:
        self.redraw()
        for control in self.controls.values():
            control.observe(self.redraw, "value")

    def redraw(self, _change: object = None) -> None:
        caption = self.draw(**{name: control.value for name, control in self.controls.items()})
        self.frame, encoded = self.canvas.render_frame(), io.BytesIO()
        self.frame.save(encoded, "jpeg", quality=90, subsampling=0)
        self.image.value = encoded.getvalue()
        self.caption.value = f'<div class="lesson-widget-caption" style="line-height: 1.3">{caption}</div>'

    def set_values(self, **values: object) -> None:
        """Set the named controls in the order given, and redraw once."""
        for control in self.controls.values():
            control.unobserve(self.redraw, "value")
        try:
            for name, value in values.items():
                self.controls[name].value = value
        finally:
            self._observe_controls()

    def show(self) -> None:
        """Display the widget, then a static copy that a style element inside the widget hides.

        The copy is therefore visible only where the widget is not rendered: on the web, or with a new kernel.
        """
        controls = ipywidgets.Box([*self.controls.values(), *self.buttons], layout={"flex_flow": "row wrap"})
        style = LIVE_STYLE.format(name=self.name, disconnected=DISCONNECTED_SELECTOR)
        # An Image widget has no alt text, so screen readers get it from this hidden element.
        alt_text = ipywidgets.HTML(
            f"Initial state: {html.escape(self.alt)}<style>{style}</style>",
            layout={"height": "1px", "overflow": "hidden", "margin": "0"},
        )
        warning = ipywidgets.HTML(f"<b>⚠ {DISCONNECTED_NOTE}</b>").add_class("lesson-widget-warning")
        container = ipywidgets.VBox([warning, controls, alt_text, self.image, self.caption])
        container.add_class(f"live-{self.name}")
        display({WIDGET_VIEW: container._repr_mimebundle_()[WIDGET_VIEW]}, raw=True)
        image = build_image_output(self.frame, alt=self.alt)
        image["text/html"] = image["text/html"].replace("<img", f'<img class="static-{self.name}"', 1)
        display(image, raw=True)
        display({"text/html": self.format_static_caption()}, raw=True)

    def format_static_caption(self) -> str:
        """Return the current caption as plain HTML."""
        caption = f"<!--measured-->{self.caption.value}<!--end-->" if self.measured else self.caption.value
        # In a saved notebook whose kernel was shut down, the widget's output says "model not found".
        error_selector = f".jp-OutputArea-child:has(> .jupyter-widgets):has(+ * .static-{self.name})"
        footer = f"<p><em>{STATIC_NOTE}</em></p><style>{error_selector} {{display: none}}</style>"
        return f'<div class="static-{self.name}">{caption}{footer}</div>'


def create_slider(label: str, value: float, minimum: float, maximum: float, step: float = 1) -> Any:
    """Create an integer slider if `step` is an int, and a float slider otherwise."""
    slider_class = ipywidgets.IntSlider if isinstance(step, int) else ipywidgets.FloatSlider
    return slider_class(value=value, min=minimum, max=maximum, step=step, **_build_control_options(label))


def create_dropdown(label: str, options: Sequence[object] | Mapping[str, object], value: object) -> Any:
    """Create a dropdown. The keys of a mapping `options` are displayed, and its values passed to `draw`."""
    return ipywidgets.Dropdown(options=options, value=value, **_build_control_options(label))


def create_checkbox(label: str, value: bool) -> Any:
    """Create a checkbox with the initial state `value`."""
    return ipywidgets.Checkbox(value=value, **_build_control_options(label))


def _build_control_options(label: str) -> dict[str, Any]:
    layout = {"width": "290px", "margin": "2px 16px 2px 2px"}  # three in a row on a screen 1366 px wide
    return {"description": label, "style": {"description_width": "initial"}, "layout": layout}


def format_paragraphs(*texts: str) -> str:
    """Return an HTML paragraph for each non-empty string in `texts`."""
    return "".join(f'<p style="margin: 4px 0">{text}</p>' for text in texts if text)


def format_table(header: Iterable[object], rows: Iterable[Iterable[object]]) -> str:
    """Return an HTML table. Cells are not escaped, so they may contain markup."""

    def format_row(tag: str, cells: Iterable[object]) -> str:
        style = "padding: 0 16px 0 0; text-align: left; vertical-align: top"
        return "<tr>" + "".join(f'<{tag} style="{style}">{cell}</{tag}>' for cell in cells) + "</tr>"

    lines = [format_row("th", header), *(format_row("td", row) for row in rows)]
    return f'<table style="margin: 4px 0">{"".join(lines)}</table>'
