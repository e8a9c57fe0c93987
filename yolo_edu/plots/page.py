"""Self-contained HTML pages, for the reports of `check` and `eval`. It imports no Matplotlib."""

import io
from base64 import b64encode
from collections.abc import Iterable, Sequence
from contextlib import suppress
from html import escape
from pathlib import Path
from string.templatelib import Template
from tempfile import mkdtemp

import PIL.Image

from yolo_edu.images import Image
from yolo_edu.utils.errors import InputError
from yolo_edu.utils.files import atomic_file, check_not_exists, create_numbered_directory

CONTENT_SECURITY_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def render_html(value: object) -> str:
    """Return the HTML of a t-string, or a list of them. Every other value is escaped, so it stays text."""
    if isinstance(value, Template):
        return "".join(
            part
            if isinstance(part, str)
            else render_html(format(part.value, part.format_spec) if part.format_spec else part.value)
            for part in value
        )
    return "".join(map(render_html, value)) if isinstance(value, list) else escape(str(value))


def render_fragment(title: str, body: Template) -> str:
    """Return the page's style and content, which a notebook can display. MathJax leaves it unchanged."""
    style = Template(Path(__file__).with_suffix(".css").read_text("utf-8"))
    classes = "yolo-edu-page mathjax_ignore tex2jax_ignore"
    html = render_html(t'<style>{style}</style><div class="{classes}"><h1>{title}</h1>{body}</div>')
    return html.encode(errors="backslashreplace").decode()  # an undecodable file name contains surrogates


def write_page(path: Path, title: str, body: Template, signature: bytes, *, overwrite: bool) -> None:
    """Write the page to `path`. `overwrite` replaces only a file that contains `signature`."""
    head = t"""<!doctype html><html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{CONTENT_SECURITY_POLICY}">
<title>{title}</title></head>"""
    html = f"{render_html(head)}<body>{render_fragment(title, body)}</body></html>"
    with atomic_file(path, overwrite=overwrite, signature=signature) as temporary_path:
        temporary_path.write_text(html, encoding="utf-8", errors="backslashreplace")


def validate_page_path(path: Path, signature: bytes, *, overwrite: bool) -> None:
    """Raise `InputError` for a `path` that cannot take the page, before the work is done."""
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"The report must be an .html file, got {path}.")
    if not overwrite:
        check_not_exists(path, signature=signature)


def create_page_path(command: str, data: Iterable[Path]) -> Path:
    """Return `runs/COMMAND-N/report.html`, or a temporary path if `runs` is inside `data` or read-only."""
    directories = (path if path.is_dir() else path.parent for path in map(Path.resolve, data))
    if not any(map(Path("runs").resolve().is_relative_to, directories)):
        with suppress(OSError):
            return create_numbered_directory(Path("runs"), command) / "report.html"
    return Path(mkdtemp(prefix=f"yolo-edu-{command}-")) / "report.html"


def encode_jpeg_url(pixels: Image) -> Template:
    """Return a data URL. It is a `Template`, since base64 needs no escaping."""
    PIL.Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", quality=75)
    return Template(f"data:image/jpeg;base64,{b64encode(file.getvalue()).decode()}")


def render_box(box_xyxy: Iterable[float], color: str, tooltip: str, css_class: str = "") -> Template:
    """Return an SVG rectangle."""
    left, top, right, bottom = box_xyxy
    return t"""<rect class="{css_class}" color="{color}" x="{left:.1f}" y="{top:.1f}"
width="{right - left:.1f}" height="{bottom - top:.1f}"><title>{tooltip}</title></rect>"""


def render_table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> Template:
    """Return a table. The first value of each row is its heading."""
    body = [t"<tr><th>{name}</th>{[t'<td>{value}</td>' for value in values]}</tr>" for name, *values in rows]
    return t"<table><tr>{[t'<th>{name}</th>' for name in header]}</tr>{body}</table>"


def render_message(text: str) -> list[Template]:
    """Return `text`, with the parts between backticks as code."""
    return [t"<code>{part}</code>" if index % 2 else t"{part}" for index, part in enumerate(text.split("`"))]


def render_file_name(path: Path) -> Template:
    return t'<strong title="{path}">{path.parent.name}{"/" * bool(path.parent.name)}<wbr>{path.name}</strong>'
