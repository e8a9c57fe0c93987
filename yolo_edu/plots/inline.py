"""An image as notebook output."""

import html
import io
from base64 import b64encode

import PIL.Image
from matplotlib.figure import Figure

MAX_CHART_COLORS = 10_000  # an image with more is a photo, in which a palette of 256 shows bands


def build_figure_output(figure: Figure, *, alt: str) -> dict[str, str]:
    """Return `build_image_output` of `figure`, without its margins."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="tiff", dpi=100, bbox_inches="tight")  # uncompressed, and so fast
    return build_image_output(PIL.Image.open(buffer).convert("RGB"), alt=alt)


def build_image_output(image: PIL.Image.Image, *, alt: str) -> dict[str, str]:
    """Return a MIME bundle with a JPEG for a photo, and otherwise the smaller of that and a palette PNG."""
    buffers = {"image/jpeg": io.BytesIO()}
    image.save(buffers["image/jpeg"], "jpeg", quality=80, subsampling=0, optimize=True)
    if image.getcolors(MAX_CHART_COLORS):
        buffers["image/png"] = io.BytesIO()
        image.quantize(method=PIL.Image.Quantize.MAXCOVERAGE).save(buffers["image/png"], "png")
    mime_type, buffer = min(buffers.items(), key=lambda item: item[1].tell())
    return add_html_image({mime_type: b64encode(buffer.getvalue()).decode(), "text/plain": alt})


def add_html_image(bundle: dict[str, str]) -> dict[str, str]:
    """Add the image of `bundle` as HTML, which is the only form to which JupyterLab gives alt text."""
    for mime_type in bundle.keys() & {"image/png", "image/jpeg"}:
        alt, data = ("".join(bundle[key]).strip() for key in ("text/plain", mime_type))  # a file has lists
        bundle["text/html"] = f'<img alt="{html.escape(alt)}" src="data:{mime_type};base64,{data}">'
    return bundle
