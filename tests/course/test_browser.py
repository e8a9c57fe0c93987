"""The widgets in JupyterLab, in Chromium: as stored, then live, then without their kernel, then reopened.

Set YOLO_EDU_SCREENSHOTS to a directory to save a screenshot of each state.
"""

import json
import os
import re
import secrets
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import nbformat
import psutil
import pytest

from yolo_edu.course.build import build_notebook
from yolo_edu.course.stored_images import restore_html_images

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not CHROMIUM, reason="Chromium is not on PATH")]

NAMES = ("letterbox", "augmentation", "matching", "iou", "features", "nms", "confidence")
TIMEOUT_SECONDS = 120
VIEWPORT = {"width": 1366, "height": 657}  # a maximized browser's page, on a 1366×768 screen
SOURCE_CELL = """# %%
from yolo_edu.course.display import show_markdown

show_markdown(f"```python\\n{'long_identifier ' * 20}\\n```")
"""
CHROMIUM_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]


def kill_process_tree(pid):
    """Kill a server and its kernels. Its own shutdown can wait forever for a kernel that is restarting."""
    with suppress(psutil.NoSuchProcess):
        for process in [server := psutil.Process(pid), *server.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                process.kill()


@pytest.fixture(scope="module")
def notebook_url(tmp_path_factory):
    """A server whose one notebook holds every widget, built as a lesson is."""
    home, root = tmp_path_factory.mktemp("jupyter"), tmp_path_factory.mktemp("lessons")
    script = root / "widgets.py"
    cell = "# %%\nfrom yolo_edu.course.widgets.{0} import show_{0}_widget\n\nshow_{0}_widget()\n"
    script.write_text("\n".join([*map(cell.format, NAMES), SOURCE_CELL]), encoding="utf-8")
    build_notebook(script)
    notebook = script.with_suffix(".ipynb")
    script.unlink()

    directory_variables = "JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR"
    token = secrets.token_hex()
    environment = os.environ | dict.fromkeys(directory_variables, str(home)) | {"JUPYTER_TOKEN": token}
    stored = nbformat.read(notebook, 4)
    for cell in stored.cells:
        restore_html_images(cell)  # as in a learner's copy
    nbformat.write(stored, notebook)
    # JupyterLab tries to show a stored widget only in a notebook that it trusts, so that is the hard case.
    subprocess.run([sys.executable, "-m", "nbformat.sign", notebook], env=environment, check=True)
    code = "import pathlib, sys; from yolo_edu.course.classroom.lab import open_lab; "
    code += "open_lab(pathlib.Path(sys.argv[1]), port=0, browser=False)"
    with subprocess.Popen([sys.executable, "-c", code, notebook], cwd=root, env=environment) as server:
        try:
            deadline = time.monotonic() + TIMEOUT_SECONDS
            while not list(home.glob("jpserver-*-open.html")):  # written after the JSON file
                assert server.poll() is None and time.monotonic() < deadline
                time.sleep(0.1)
            port = json.loads(next(home.glob("jpserver-*.json")).read_bytes())["port"]
            yield f"http://127.0.0.1:{port}/lab/tree/{notebook.name}?token={token}"
        finally:
            kill_process_tree(server.pid)


@pytest.fixture(scope="module")
def page(notebook_url):
    expect.set_options(timeout=1000 * TIMEOUT_SECONDS)
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=CHROMIUM, args=CHROMIUM_FLAGS)
        page = browser.new_page(viewport=VIEWPORT)
        page.set_default_timeout(1000 * TIMEOUT_SECONDS)
        page.goto(notebook_url)
        wait_for_kernel(page)
        yield page
        browser.close()


def wait_for_kernel(page):
    expect(page.get_by_text("| Idle")).to_be_visible()


def click_menu_item(page, menu, item):
    page.get_by_role("menuitem", name=menu, exact=True).click()
    page.locator(".lm-Menu-itemLabel").get_by_text(item, exact=True).click()


def expect_image_loaded(element, name):
    """Scroll to `element`, and assert that its image has loaded."""
    element.evaluate("element => element.scrollIntoView({block: 'center'})")
    image = element.locator("xpath=descendant-or-self::img")
    expect(image).to_be_visible()
    expect(image).not_to_have_js_property("naturalWidth", 0)
    if directory := os.environ.get("YOLO_EDU_SCREENSHOTS"):
        element.page.screenshot(path=Path(directory) / f"{name}.png")


def find_control(widget, label):
    return widget.locator(".widget-inline-hbox", has=widget.page.get_by_text(label, exact=True))


def make_drag_action(label, direction):
    """Return an action that drags a slider past its left (`direction` −1) or right (1) end."""

    def action(widget):
        handle = find_control(widget, label).get_by_role("slider")
        handle.hover()
        box, mouse = handle.bounding_box(), widget.page.mouse
        mouse.down()
        mouse.move(box["x"] + 220 * direction, box["y"], steps=3)
        mouse.up()

    return action


def make_select_action(label, option):
    return lambda widget: find_control(widget, label).locator("select").select_option(label=option)


def make_click_action(label):
    return lambda widget: widget.get_by_role("button", name=label).click()


ACTIONS = {
    "letterbox": (
        make_select_action("Mode", "minimal: pad to a multiple of 32"),
        "top 12, bottom 12",
    ),  # 360 to 384
    "augmentation": (make_drag_action("min_visibility", 1), "under min_visibility, 0.95"),
    "matching": (make_drag_action("Width (px)", -1), "10×13: the box is 5.00× narrower"),
    "iou": (make_drag_action("Predicted width", 1), "0.935"),  # 1 − 2 × 2 / (50 + 16 − 4)
    "features": (make_drag_action("Layer", 1), "256 channels of 8×8, at stride 32"),
    "nms": (make_click_action("Next step"), "Box 2 is kept (saucer, 0.88)"),
    "confidence": (make_drag_action("Confidence threshold", 1), "keeping scores above 0.95"),
}


def check_stored_notebook(page):
    for name in NAMES:
        image = page.locator(f".jp-OutputArea:has(.static-{name}) img")
        expect_image_loaded(image, f"stored-{name}")
        expect(image).to_have_attribute("alt", re.compile(r"(\S+ ){6}"))
    expect(page.locator(".jupyter-widgets")).to_have_count(0)
    expect(page.get_by_text("Error displaying widget")).to_have_count(0)


def check_live_widget(page, name):
    widget, (action, expected_text) = page.locator(f".live-{name}"), ACTIONS[name]
    expect_image_loaded(widget, f"live-{name}")
    expect(page.locator(f".static-{name}:visible")).to_have_count(0)  # or there would be two copies
    expect(widget.get_by_text("lost their kernel")).to_be_hidden()
    image, caption = widget.locator("img"), widget.locator(".lesson-widget-caption")
    expect(caption).not_to_contain_text(expected_text)
    before = image.screenshot()
    action(widget)
    expect(caption).to_contain_text(expected_text)
    expect_image_loaded(widget, f"moved-{name}")
    assert image.screenshot() != before
    visible_height = page.locator(".jp-WindowedPanel-outer:visible").bounding_box()["height"]
    assert widget.bounding_box()["height"] <= visible_height, name
    assert widget.evaluate("element => element.scrollHeight <= element.clientHeight + 1"), name


def check_source_wraps_between_words(page):
    code = page.locator(".jp-OutputArea-output code", has_text="long_identifier")
    code.scroll_into_view_if_needed()
    expect(code).to_have_css("word-break", "normal")


def check_disconnected_widgets(page):
    click_menu_item(page, "Kernel", "Restart Kernel…")
    page.get_by_role("button", name="Confirm Kernel Restart").click()
    for name in NAMES:
        expect_image_loaded(widget := page.locator(f".live-{name}"), f"disconnected-{name}")
        expect(widget.get_by_text("lost their kernel")).to_be_visible()
    wait_for_kernel(page)


def check_reopened_notebook(page):
    with page.expect_response(
        lambda response: response.request.method == "PUT" and "/contents/" in response.url
    ):
        click_menu_item(page, "File", "Save Notebook")
    with page.expect_response(lambda response: response.request.method == "DELETE"):
        click_menu_item(page, "Kernel", "Shut Down Kernel")
    page.on("dialog", lambda dialog: dialog.accept())
    page.reload()
    wait_for_kernel(page)
    for name in NAMES:
        expect_image_loaded(page.locator(f"img.static-{name}"), f"reopened-{name}")
        expect(page.locator(f".live-{name}")).to_have_count(0)
        error = page.locator(f".jp-OutputArea:has(.static-{name})").get_by_text("model not found")
        expect(error).to_be_attached()
        expect(error).to_be_hidden()


def test_widgets_render_when_stored_live_and_reopened(page):
    """One test, because each stage depends on the page's state after the previous one."""
    check_stored_notebook(page)
    click_menu_item(page, "Run", "Run All Cells")
    expect(page.locator(f".live-{NAMES[-1]}")).to_be_attached()
    for name in NAMES:
        check_live_widget(page, name)
    check_source_wraps_between_words(page)
    check_disconnected_widgets(page)
    check_reopened_notebook(page)
