"""Output that a notebook replaces in place."""

import sys
from typing import Any


def is_in_notebook() -> bool:
    """Return whether this is a Jupyter kernel. A terminal, IPython's included, is not."""
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


class DisplayOutput:
    """One output of the running cell. It is also a file for tqdm, of which only the last line shows."""

    def __init__(self) -> None:
        self.handle: Any = None

    def show(self, mime_bundle: dict[str, str]) -> None:
        from IPython.display import display

        if self.handle:
            self.handle.update(mime_bundle, raw=True)
        else:
            self.handle = display(mime_bundle, raw=True, display_id=True)

    def write(self, text: str) -> None:
        if text.strip():
            self.show({"text/plain": text.strip()})
