"""JupyterLab on the learner's own copies of the lessons."""

import os
from pathlib import Path
from typing import Any
from urllib.parse import quote

from jupyterlab.labapp import LabApp

from yolo_edu.course.paths import ROOT

SETTINGS_DIRECTORY = Path(__file__).with_name("lab_settings")

# By default JupyterLab fetches news, looks for updates and lists extensions from the internet.
OFFLINE_OPTIONS = [
    "--LabApp.news_url=None",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    "--LabApp.extension_manager=readonly",
]


def open_lab(lesson: Path, *, port: int = 8888, browser: bool = True) -> None:
    """Serve JupyterLab on 127.0.0.1, with `lesson` open, until it is shut down."""
    root = ROOT if lesson.is_relative_to(ROOT) else lesson.parent  # in a checkout, the source is there too
    os.environ["JUPYTER_PREFER_ENV_PATH"] = "1"  # prefer this environment's kernel to the user's others
    options = [
        "--ServerApp.ip=127.0.0.1",
        f"--ServerApp.port={port}",
        f"--ServerApp.root_dir={root}",
        f"--LabApp.default_url=/lab/tree/{quote(lesson.relative_to(root).as_posix())}",
        "--ServerApp.allow_root=True",  # containers often have no other user
        f"--LabApp.app_settings_dir={SETTINGS_DIRECTORY}",  # opens Markdown rendered
        "--LabApp.custom_css=True",
        "--MappingKernelManager.transport_encryption=auto",  # or each kernel warns that it has none
        *OFFLINE_OPTIONS,
    ]
    if not browser:
        options.append("--no-browser")
    settings = {"page_config_hook": _disable_news_prompt, "static_custom_path": [str(SETTINGS_DIRECTORY)]}
    LabApp.initialize_server(options, tornado_settings=settings).start()


def _disable_news_prompt(_request: object, page_config: dict[str, Any]) -> dict[str, Any]:
    disabled = [*page_config.get("disabledExtensions", []), "@jupyterlab/apputils-extension:announcements"]
    return page_config | {"disabledExtensions": disabled}
