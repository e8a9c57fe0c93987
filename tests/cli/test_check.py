"""`yolo-edu check`."""

import json
import tempfile
from pathlib import Path

import pytest
from synthetic_data import make_clean_dataset, read_files

from yolo_edu.formats import write_dataset


@pytest.fixture
def data_directory(tmp_path):
    write_dataset(make_clean_dataset(), tmp_path / "data")
    return tmp_path / "data"


def test_check_modifies_neither_data_nor_earlier_report(run_cli, data_directory, tmp_path, monkeypatch):
    before = read_files(data_directory)
    assert "No problems found." in run_cli("check", data_directory, cwd=tmp_path).stdout
    first_report = tmp_path / "runs/check-1/report.html"
    assert json.loads(run_cli("check", data_directory, "--json", cwd=tmp_path).stdout) == {
        "ok": True,
        "images": {"train": 10, "val": 2, "test": 2},
        "boxes": {
            "train": {"nut": 10, "bolt": 10},
            "val": {"nut": 2, "bolt": 2},
            "test": {"nut": 2, "bolt": 2},
        },
        "problems": [],
        "page": str(Path("runs/check-2/report.html")),
    }
    assert "--overwrite" in run_cli("check", data_directory, "--out", first_report, status=1).stderr
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    assert Path(json.loads(run_cli("check", ".", "--json", cwd=data_directory).stdout)["page"]).is_file()
    assert read_files(data_directory) == before


def test_check_reports_errors_if_nothing_is_readable(run_cli, data_directory, tmp_path):
    (data_directory / "data.yaml").write_text("names: [", encoding="utf-8")
    for image in data_directory.rglob("*.png"):
        image.write_bytes(b"")
    result = json.loads(run_cli("check", data_directory, "--json", cwd=tmp_path, status=1).stdout)
    assert not result["ok"]
    assert {"unreadable-labels", "no-images"} <= {problem["code"] for problem in result["problems"]}
    assert (tmp_path / result["page"]).is_file()
