"""A built notebook stores each image once, as PNG or JPEG. A kernel adds HTML, for the alt text."""

from typing import Any

from yolo_edu.plots.inline import add_html_image


def remove_html_images(cell: dict[str, Any]) -> None:
    """Remove the HTML copy of each image in the outputs of `cell`, and record its alt text as metadata."""
    for output in cell.get("outputs", ()):
        for mime_type in output.get("data", {}).keys() & {"image/png", "image/jpeg"}:
            if output["data"].pop("text/html", None):
                output["metadata"][mime_type] = {"alt": output["data"]["text/plain"]}  # nbconvert reads it


def restore_html_images(cell: dict[str, Any]) -> None:
    """Reverse `remove_html_images`."""
    for output in cell.get("outputs", ()):
        add_html_image(output.get("data", {}))
