import shutil
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest
from paths import ROOT

from yolo_edu.model import pretrained
from yolo_edu.utils.errors import InputError

BOARDS_PATH = ROOT / "data" / "boards.pt"


@pytest.fixture
def release_directory(tmp_path, monkeypatch):
    """A directory that a loopback HTTP server serves in place of the release page."""
    (directory := tmp_path / "release").mkdir()
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=directory)
    ) as server:
        Thread(target=server.serve_forever, args=[0.01]).start()
        monkeypatch.setattr(pretrained, "RELEASE_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.setenv("YOLO_EDU_DOWNLOADS", str(tmp_path / "cache"))
        yield directory
        server.shutdown()


def test_download_is_cached_and_logs_the_license(release_directory, caplog):
    shutil.copy(BOARDS_PATH, release_directory / "yolov5s.pt")
    path = pretrained.resolve_weights("yolov5s")
    assert path.read_bytes() == BOARDS_PATH.read_bytes() and "GPL-3.0" in caplog.text
    (release_directory / "yolov5s.pt").unlink()
    assert pretrained.resolve_weights("yolov5s.pt") == path


def test_official_file_passes_the_hash_check(release_directory, real_data_directory):
    shutil.copy(real_data_directory / "yolov5n.pt", release_directory)
    assert pretrained.resolve_weights("yolov5n").stat().st_size > 3e6


@pytest.mark.parametrize("name", ["yolov5n", "yolov5s", "yolov5m"])
def test_invalid_or_missing_download_is_not_cached(release_directory, tmp_path, name):
    shutil.copy(BOARDS_PATH, release_directory / "yolov5n.pt")
    (release_directory / "yolov5s.pt").write_text("<html>Log in to the guest Wi-Fi")
    with pytest.raises(InputError, match="download failed"):
        pretrained.resolve_weights(name)
    assert not list((tmp_path / "cache").iterdir())
