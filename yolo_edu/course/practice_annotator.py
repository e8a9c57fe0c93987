"""Lesson 14's practice photos, and a simulated person who labels them, so that Run All needs no input."""

from pathlib import Path
from shutil import copyfile

from yolo_edu.course.practice_data import write_photos
from yolo_edu.formats import read_dataset
from yolo_edu.formats.download import MICROCONTROLLERS, download_raw_files
from yolo_edu.labelling.store import convert_to_sidecar
from yolo_edu.labelling.widget import LabellingWidget

GENERATED_PHOTO_COUNT = 50
ERROR_INTERVAL = 5  # images


class PracticeAnnotator:
    """Copies photos without their labels to `directory`, and keeps their ground truth.

    The photos are generated or, with `download`, Gilbert Tanner's photos of microcontrollers.
    """

    def __init__(self, work_directory: Path, *, download: bool) -> None:
        if download:
            print(MICROCONTROLLERS.attribution)
            dataset = read_dataset(download_raw_files(MICROCONTROLLERS), splits=["train"])
        else:
            dataset = read_dataset(write_photos(work_directory / "answers", range(GENERATED_PHOTO_COUNT)))
        self.directory, self.names, self._ground_truth = work_directory / "photos", dataset.names, {}
        self.directory.mkdir(exist_ok=True)
        for image in dataset.split("train"):
            copyfile(image.path, self.directory / image.path.name)
            self._ground_truth[image.path.name] = convert_to_sidecar(image, dataset.names, "train").boxes

    def label_until(self, widget: LabellingWidget, image_count: int, *, with_errors: bool = False) -> None:
        """Label each image that `widget` shows, until `image_count` are labelled.

        `with_errors` omits one box from every fifth image, if that image has several.
        """
        while (labelled_count := len(widget.store.labels)) < image_count:
            boxes = self._ground_truth[widget.path.name]
            has_error = with_errors and labelled_count % ERROR_INTERVAL == 0 and len(boxes) > 1
            widget.queue.wait_for_scores()  # a person takes longer than the scoring does
            widget.accept_boxes(boxes[has_error:])
