"""The labelling widget in JupyterLab, in Chromium, on 12-megapixel photos that are stored rotated."""

import io
import json
import os
import secrets
import subprocess
import sys
import time
from pathlib import Path
from urllib.parse import urlsplit

import nbformat
import numpy as np
import PIL.Image
import pytest
from course.test_browser import (
    CHROMIUM,
    CHROMIUM_FLAGS,
    TIMEOUT_SECONDS,
    VIEWPORT,
    click_menu_item,
    expect,
    kill_process_tree,
    playwright,
    pytestmark,  # noqa: F401
    wait_for_kernel,
)

from yolo_edu.course.build import METADATA
from yolo_edu.formats import read_dataset

MARKUP_NAME = "<b>bolt</b> & 螺"
WIDTH, HEIGHT = 3000, 4000  # upright
SQUARE_XYXY = (600, 800, 1500, 1600)
CELL = f"""
import numpy as np, yolo_edu
from yolo_edu.detector import Detector
from yolo_edu.ops.tiling import ResizeConfig

def predict(images):  # one box, at (1500, 2500, 2500, 3500) of the photo
    return np.array([[[128, 192, 64, 64, 0.9, 1]]], np.float32)

detector = Detector(predict, ["nut"], ResizeConfig((256, 192)))
yolo_edu.label_images("photos", ["nut", {MARKUP_NAME!r}], detector=detector, images=["a", "b", "c"])
"""


@pytest.fixture
def photo_directory(tmp_path):
    (directory := tmp_path / "photos").mkdir()
    upright, exif = PIL.Image.new("RGB", (WIDTH, HEIGHT), "steelblue"), PIL.Image.Exif()
    upright.paste("white", SQUARE_XYXY)
    exif[0x0112] = 6  # as a phone stores a portrait photo
    for name in "abc":
        upright.transpose(PIL.Image.Transpose.ROTATE_90).save(directory / f"{name}.jpg", exif=exif)
    return directory


@pytest.fixture
def notebook_url(photo_directory, tmp_path_factory):
    home, notebook = tmp_path_factory.mktemp("jupyter"), photo_directory.with_name("label.ipynb")
    nbformat.write(
        nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(CELL)], metadata=METADATA), notebook
    )
    directory_variables = "JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR"
    token = secrets.token_hex()
    environment = os.environ | dict.fromkeys(directory_variables, str(home)) | {"JUPYTER_TOKEN": token}
    code = "import pathlib, sys; from yolo_edu.course.classroom.lab import open_lab; "
    code += "open_lab(pathlib.Path(sys.argv[1]), port=0, browser=False)"
    with subprocess.Popen([sys.executable, "-c", code, notebook], env=environment) as server:
        try:
            deadline = time.monotonic() + TIMEOUT_SECONDS
            while not list(home.glob("jpserver-*-open.html")):  # written after the JSON file
                assert server.poll() is None and time.monotonic() < deadline
                time.sleep(0.1)
            port = json.loads(next(home.glob("jpserver-*.json")).read_bytes())["port"]
            yield f"http://127.0.0.1:{port}/lab/tree/{notebook.name}?token={token}"
        finally:
            kill_process_tree(server.pid)


@pytest.fixture
def page(notebook_url):
    """The notebook after Run All. A request to another host is aborted, and fails the test."""
    expect.set_options(timeout=1000 * TIMEOUT_SECONDS)
    with playwright.sync_playwright() as driver:
        browser, external_urls = driver.chromium.launch(executable_path=CHROMIUM, args=CHROMIUM_FLAGS), []
        page = browser.new_page(viewport=VIEWPORT)
        page.set_default_timeout(1000 * TIMEOUT_SECONDS)
        page.route(
            lambda url: urlsplit(url).hostname not in ("127.0.0.1", None),
            lambda route: (external_urls.append(route.request.url), route.abort()),
        )
        page.goto(notebook_url)
        wait_for_kernel(page)
        click_menu_item(page, "Run", "Run All Cells")
        yield page
        browser.close()
    assert not external_urls


def drag_box(widget, box_xyxy):
    """Drag the mouse between two corners, given in pixels of the upright photo."""
    area, mouse = widget.locator("img").bounding_box(), widget.page.mouse
    corners = np.reshape(box_xyxy, (2, 2)) * area["height"] / HEIGHT + (area["x"], area["y"])
    mouse.move(*corners[0].tolist())
    mouse.down()
    mouse.move(*corners[1].tolist(), steps=4)
    mouse.up()


def save_screenshot(page, name):
    if directory := os.environ.get("YOLO_EDU_SCREENSHOTS"):
        page.screenshot(path=Path(directory) / f"labelling-{name}.png")


def test_boxes_drawn_in_the_browser_are_saved_in_upright_pixels(page, photo_directory):
    widget = page.locator(".yolo-edu-labelling")
    status, boxes = widget.locator(".status"), widget.locator("rect.movable")
    expect(status).to_contain_text("a.jpg: model-labelled")
    expect(boxes).to_have_count(1)
    widget.evaluate("element => element.scrollIntoView({block: 'center'})")
    expect(widget).to_be_in_viewport(ratio=0.99)
    screenshot = PIL.Image.open(io.BytesIO(widget.locator("img").screenshot())).convert("RGB")
    assert screenshot.getpixel((0.35 * screenshot.width, 0.3 * screenshot.height)) == (255, 255, 255)

    widget.locator(".class-label").get_by_text(MARKUP_NAME).click()
    drag_box(widget, SQUARE_XYXY)
    expect(status).to_contain_text("a.jpg: draft saved")
    page.on("dialog", lambda dialog: dialog.accept())
    with page.expect_response(
        lambda response: response.request.method == "PUT" and "/contents/" in response.url
    ):
        click_menu_item(page, "File", "Save Notebook")
    page.reload()
    expect(boxes).to_have_count(2)
    widget.evaluate("element => element.scrollIntoView({block: 'center'})")
    widget.locator(".class-label").get_by_text(MARKUP_NAME).click()
    drag_box(widget, (2400, 400, 4000, 1200))  # released outside the image
    save_screenshot(page, "drawn")
    page.keyboard.press("Enter")
    expect(status).to_contain_text("b.jpg: model-labelled")
    expect(boxes).to_have_count(1)
    boxes.click()
    page.keyboard.press("Backspace")
    expect(status).to_contain_text("b.jpg: draft saved")
    widget.get_by_role("button", name="Accept").dblclick()
    expect(status).to_contain_text("c.jpg: model-labelled")

    widget.get_by_placeholder("Open a file").fill("a.jpg")
    page.keyboard.press("Enter")
    expect(status).to_contain_text("a.jpg: labelled")
    expect(boxes).to_have_count(3)
    drag_box(widget, (2000, 3000, 1500, 3000))  # moves the proposal
    widget.get_by_role("button", name="Zoom").click()
    expect(widget.locator("svg")).to_have_attribute("height", "2000")
    save_screenshot(page, "zoomed")
    widget.get_by_role("button", name="Back").click()
    expect(status).to_contain_text("c.jpg: model-labelled, not accepted. 2 of 3")

    dataset = read_dataset(photo_directory)
    labelled, background = dataset.split("train")
    assert [dataset.names[class_id] for class_id in labelled.class_ids] == ["nut", MARKUP_NAME, MARKUP_NAME]
    expected = [(1000, 2500, 2000, 3500), SQUARE_XYXY, (2400, 400, 3000, 1200)]
    assert labelled.boxes_xyxy == pytest.approx(np.array(expected), abs=15)  # a screen pixel is 10
    assert background.path.name == "b.jpg" and len(background.class_ids) == 0

    click_menu_item(page, "Kernel", "Restart Kernel…")
    page.get_by_role("button", name="Confirm Kernel Restart").click()
    expect(widget.locator(".wrapper")).to_have_css("pointer-events", "none")  # nothing could be saved
    save_screenshot(page, "disconnected")
