"""Where `yolo-edu eval` writes its report, and what it imports."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from paths import TESTS
from synthetic_data import read_files

MODEL = TESTS / "stored/format-1/model.onnx"


@pytest.fixture
def data(tmp_path):
    return shutil.copytree(TESTS / "stored/format-1/runs/split", tmp_path / "data")


def test_report_is_never_written_into_the_dataset(run_cli, data, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    files = read_files(data)
    output = json.loads(run_cli("eval", MODEL, MODEL, data, "--json", cwd=tmp_path).stdout)
    assert Path(output["page"]) == Path("runs/eval-1/report.html") and (tmp_path / output["page"]).is_file()
    assert [comparison["difference"] for comparison in output["comparisons"]] == [0, 0]
    assert Path(json.loads(run_cli("eval", MODEL, ".", "--json", cwd=data).stdout)["page"]).is_file()
    assert read_files(data) == files


def test_existing_file_is_refused_before_the_model_is_loaded(run_cli, data, tmp_path):
    (path := tmp_path / "mine.html").write_text("mine")
    assert "not replaced" in run_cli("eval", "missing.pt", data, "--out", path, status=1).stderr
    assert path.read_text() == "mine"


def test_onnx_report_imports_neither_torch_nor_matplotlib(data):
    script = (
        "import sys, yolo_edu.reporting\n"
        "yolo_edu.reporting.evaluate(*sys.argv[1:])._repr_html_()\n"
        "assert not {'torch', 'matplotlib'} & sys.modules.keys()"
    )
    assert subprocess.run([sys.executable, "-c", script, MODEL, data]).returncode == 0
