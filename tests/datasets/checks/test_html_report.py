"""The HTML report."""

import base64
from dataclasses import replace

import lxml.html
import pytest
from check_helpers import run_checks
from synthetic_data import NAMES, make_clean_dataset, make_photo

from yolo_edu.datasets.checks.html_report import write_html_report
from yolo_edu.structures import AnnotatedDataset
from yolo_edu.utils.errors import InputError


@pytest.mark.filterwarnings("error::UserWarning")
def test_report_is_self_contained_and_escapes_names(tmp_path):
    names = ["<script>alert(1)</script>", r"螺母 $\bad{$ {{ 7 * 7 }}"]
    dataset = replace(make_clean_dataset(), names=names)
    dataset.splits["val"].append(make_photo(0, '"><b>.png'))
    write_html_report(run_checks(dataset), tmp_path / "html_report.html", title="<i>mine")
    html = lxml.html.fromstring((tmp_path / "html_report.html").read_bytes())
    assert not html.xpath("//script | //b | //i | //link")
    assert all(address.startswith("data:image/") for address in html.xpath("//@src | //@href"))
    assert set(html.xpath("//svg//text/text()")) == set(names)
    assert len(html.xpath("//section//image")) == 2  # the suspect and its duplicate
    bars = lxml.etree.fromstring(base64.b64decode(html.xpath("//img/@src")[0].partition(",")[2]))
    assert all(f"{name}: 15" in "".join(bars.itertext()) for name in names)


def test_overwrite_replaces_only_reports(tmp_path):
    report, path = run_checks(AnnotatedDataset(NAMES, {})), tmp_path / "html_report.html"
    write_html_report(report, path, title="first")
    write_html_report(report, path, title="second", overwrite=True)
    assert "second" in path.read_text("utf-8")
    path.write_text("<title>My site</title>", "utf-8")
    with pytest.raises(InputError, match="not replaced"):
        write_html_report(report, path, title="third", overwrite=True)
    assert path.read_text("utf-8") == "<title>My site</title>"
