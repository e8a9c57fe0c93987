"""Where nbval runs the lessons, and how it compares their outputs."""

import os
from tempfile import TemporaryDirectory

from yolo_edu.course.stored_images import restore_html_images

os.environ["YOLO_EDU_TESTING"] = "1"  # `expect` raises, and no check is recorded. The kernels inherit it


def pytest_collectstart(collector):
    """On a slow computer a quick job grows a progress bar, which is no difference."""
    if hasattr(collector, "skip_compare"):
        collector.skip_compare += ("stderr",)


def pytest_runtest_call(item):
    """Start each lesson in an empty directory: `runs/` stays out of the checkout, and is numbered from 1."""
    kernel = getattr(item.parent, "kernel", None)
    if kernel:
        restore_html_images(item.cell)  # as the kernel sends them
    if kernel and not hasattr(kernel, "working_directory"):
        kernel.working_directory = TemporaryDirectory()
        code = f"__import__('os').chdir({kernel.working_directory.name!r})"
        assert kernel.kc.execute_interactive(code, silent=True)["content"]["status"] == "ok"


def pytest_runtest_teardown(item, nextitem):
    """nbval would kill a lesson's kernel. One that is shut down deletes its temporary directories."""
    kernel = getattr(item.parent, "kernel", None)
    if kernel and getattr(nextitem, "parent", None) is not item.parent:
        kernel.km.shutdown_kernel()
        if hasattr(kernel, "working_directory"):
            kernel.working_directory.cleanup()
