"""The official YOLOv5 weights, downloaded on first use and cached."""

import logging
import re
from pathlib import Path

from yolo_edu.model.checkpoint import load_model
from yolo_edu.utils.errors import InputError
from yolo_edu.utils.files import atomic_file, get_download_directory

RELEASE_URL = "https://github.com/ultralytics/yolov5/releases/download/v7.0"
# Only yolov5n's hash is pinned. The other files are validated by loading them, which executes no code.
SHA256 = {"yolov5n.pt": "4f180cf23ba0717ada0badd6c685026d73d48f184d00fc159c2641284b2ac0a3"}
LICENSE_NOTICE = (
    "These weights are Ultralytics', under the GPL-3.0 (their project is now AGPL-3.0), and not under this "
    "course's MIT license. Expect those terms to cover a model that you fine-tune from them."
)

log = logging.getLogger(__name__)


def resolve_weights(name: str) -> Path:
    """Return the path `name` or, for yolov5n to yolov5x, the path of the official weights in the cache."""
    if Path(name).is_file():
        return Path(name)
    if not (official := re.fullmatch(r"(yolov5[nsmlx])(\.pt)?", name)):
        raise InputError(
            f"`weights` must be a file or one of yolov5n, s, m, l and x. There is no file {name}."
        )
    import pooch

    log.warning(LICENSE_NOTICE)
    path = get_download_directory() / f"{official[1]}.pt"
    if not path.is_file():
        url = f"{RELEASE_URL}/{path.name}"
        log.info("Downloading %s to %s.", url, path)
        try:
            with atomic_file(path) as temporary_path:
                pooch.HTTPDownloader(progressbar=True, timeout=60)(url, str(temporary_path), None)
                if path.name in SHA256 and pooch.file_hash(str(temporary_path)) != SHA256[path.name]:
                    raise InputError("its SHA-256 differs from that of the official file")
                load_model(temporary_path)  # rejects, for example, a captive portal's HTML page
        except (OSError, InputError) as error:
            raise InputError(
                f"The download failed: {error}. Download {url} manually, and pass its path."
            ) from error
    return path
