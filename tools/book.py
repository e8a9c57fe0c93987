"""Build the lessons, the manual and an API reference into a static web site. No lesson is run."""

import argparse
import shutil
import sys
from pathlib import Path

from book_site.pages import write_pages
from sphinx.cmd.build import build_main

from yolo_edu.course.paths import ROOT
from yolo_edu.utils.errors import InputError
from yolo_edu.utils.files import atomic_directory
from yolo_edu.utils.files.manifest import ANY_CONTENTS, Manifest, list_file_names
from yolo_edu.utils.files.temporary import make_scratch_directory

CONFIG_DIRECTORY = Path(__file__).resolve().parent / "book_site"


def build_book(output_directory: Path) -> None:
    """Build into `output_directory`. Any warning is an error, and leaves the previous book in place."""
    is_book = (output_directory / "_static" / "book.css").is_file()
    with (
        atomic_directory(output_directory, overwrite=is_book, kind="book") as temporary_directory,
        make_scratch_directory() as scratch,
    ):
        pages, site = Path(scratch, "pages"), Path(scratch, "site")
        write_pages(pages, image_directory=temporary_directory / "_images")
        options = ["--quiet", "--fail-on-warning", f"--conf-dir={CONFIG_DIRECTORY}"]
        if build_main([*options, f"--doctree-dir={scratch}/doctrees", str(pages), str(site)]):
            raise InputError("The book was not written. Fix the warnings above, and build it again.")
        shutil.copytree(site, temporary_directory, dirs_exist_ok=True)
        # A book without a manifest owns the files whose names the new book has.
        if is_book and not (manifest := Manifest(output_directory, "book")).existed:
            manifest.record_files(dict.fromkeys(list_file_names(temporary_directory), ANY_CONTENTS))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python run.py book", description=__doc__)
    parser.add_argument("--out", type=Path, default=ROOT / "build" / "book", help="default: build/book")
    output_directory = parser.parse_args().out.resolve()
    print("Building the book...", flush=True)
    try:
        build_book(output_directory)
    except (InputError, OSError) as error:
        sys.exit(str(error))
    print("Open", (output_directory / "index.html").as_uri())


if __name__ == "__main__":
    main()
