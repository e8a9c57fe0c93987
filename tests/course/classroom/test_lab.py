"""`yolo-edu lab`, with a real server in a copy of the repository."""

import json
import os
import re
import shutil
import subprocess
import sys
import time

import nbformat
import pytest
import requests

from yolo_edu.course.paths import ROOT, list_lessons

FIRST_LESSON = list_lessons(".ipynb")[0].name


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """Yield the clone, and a function that sends a request to its server. The user has another kernel."""
    home = tmp_path_factory.mktemp("home")
    clone = home / "clone"
    for directory in ("yolo_edu", "notebooks"):
        shutil.copytree(ROOT / directory, clone / directory)
    (kernel := home / "kernels" / "python3").mkdir(parents=True)
    other_kernel = {"argv": ["other-python"], "display_name": "Other", "language": "python"}
    (kernel / "kernel.json").write_text(json.dumps(other_kernel), encoding="utf-8")
    names = ("JUPYTER_DATA_DIR", "JUPYTER_CONFIG_DIR", "JUPYTER_RUNTIME_DIR")
    environment = os.environ | dict.fromkeys(names, str(home)) | {"JUPYTER_PREFER_ENV_PATH": "0"}
    command = [sys.executable, "-m", "yolo_edu", "lab", "--no-browser", "--port", "0"]
    with subprocess.Popen(command, cwd=clone, env=environment) as server, requests.Session() as session:
        try:
            deadline = time.monotonic() + 120
            while not list(home.glob("jpserver-*-open.html")):  # written after the JSON file
                assert server.poll() is None and time.monotonic() < deadline
                time.sleep(0.1)
            info = json.loads(next(home.glob("jpserver-*.json")).read_bytes())
            assert info["hostname"] == "127.0.0.1"
            session.trust_env = False  # no proxy

            def send_request(path, method="GET", token=info["token"], **options):
                headers = {"Authorization": f"token {token}"}
                session.cookies.clear()
                return session.request(method, info["url"] + path, headers=headers, timeout=60, **options)

            yield clone, send_request
        finally:
            server.terminate()


def test_server_requires_token_and_opens_the_first_lesson(lab):
    _, send_request = lab
    assert send_request("api/contents", token="").status_code == 403
    assert f"/lab/tree/my-lessons/{FIRST_LESSON}" in send_request("").url


def test_server_uses_the_environments_kernel(lab):
    _, send_request = lab
    assert (
        "ipykernel_launcher"
        in send_request("api/kernelspecs").json()["kernelspecs"]["python3"]["spec"]["argv"]
    )


def test_server_fetches_no_extensions_or_news(lab):
    _, send_request = lab
    settings = json.loads(
        re.search(r'id="jupyter-config-data"[^>]*>(.*?)</script>', send_request("lab").text, re.S)[1]
    )
    assert not settings["extensionManager"]["can_install"]
    assert settings["news"]["disabled"]
    assert "@jupyterlab/apputils-extension:announcements" in settings["disabledExtensions"]


def test_saving_a_copy_changes_no_other_file(lab):
    clone, send_request = lab

    def read_files():
        return {path: path.read_bytes() for path in clone.glob("*/[0-9][0-9]*_*")}

    before = read_files()
    model = send_request(f"api/contents/my-lessons/{FIRST_LESSON}").json()
    model["content"]["cells"].append(nbformat.v4.new_code_cell("my_answer = 42"))
    assert send_request(f"api/contents/my-lessons/{FIRST_LESSON}", "PUT", json=model).ok
    assert [path for path, content in read_files().items() if before.get(path) != content] == [
        clone / "my-lessons" / FIRST_LESSON
    ]
