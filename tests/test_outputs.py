"""`detect` replaces only its own unmodified results."""

import numpy as np
import pytest

from yolo_edu import outputs
from yolo_edu.course.paths import DATA
from yolo_edu.images import write_image
from yolo_edu.inference.sources import open_source
from yolo_edu.load import load_detector
from yolo_edu.utils.errors import InputError

OUTPUT_FILES = {"pictures": "a.jpg", "coco": "coco-results.json", "yolo": "yolo/labels/a.txt"}


@pytest.fixture(scope="module")
def write_results(tmp_path_factory):
    write_image(path := tmp_path_factory.mktemp("images") / "a.png", np.zeros((64, 64, 3), np.uint8))
    detector, source = load_detector(DATA / "boards.pt"), open_source(path)
    [result] = detector.each(source)

    def write_output(kind, directory, **options):
        with {
            "pictures": outputs.open_image_writer(directory, source, **options),
            "coco": outputs.open_coco_writer(directory / "coco-results.json", detector.names, **options),
            "yolo": outputs.open_yolo_writer(directory / "yolo", source, detector.names, **options),
        }[kind] as write_result:
            write_result(result)

    return write_output


@pytest.mark.parametrize("kind", OUTPUT_FILES)
def test_previous_output_is_replaced_only_with_overwrite(write_results, tmp_path, kind):
    write_results(kind, tmp_path)
    with pytest.raises(InputError, match="pass --overwrite"):
        write_results(kind, tmp_path)
    write_results(kind, tmp_path, overwrite=True)
    assert (tmp_path / OUTPUT_FILES[kind]).is_file()


@pytest.mark.parametrize("has_previous_output", [False, True])
@pytest.mark.parametrize("kind", OUTPUT_FILES)
def test_user_file_is_never_replaced(write_results, tmp_path, kind, has_previous_output):
    if has_previous_output:
        write_results(kind, tmp_path)
    (path := tmp_path / OUTPUT_FILES[kind]).parent.mkdir(parents=True, exist_ok=True)
    path.write_text("the user's work")
    for overwrite in (False, True):
        with pytest.raises(InputError, match="is not replaced") as raised:
            write_results(kind, tmp_path, overwrite=overwrite)
        assert "--overwrite" not in str(raised.value)
        assert path.read_text() == "the user's work"
