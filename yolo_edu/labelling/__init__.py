"""Labelling images in a notebook, with boxes that a model proposes."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from yolo_edu.detector import Detector
from yolo_edu.labelling.ordering import ImageQueue
from yolo_edu.labelling.proposals import Proposer
from yolo_edu.labelling.store import LabelStore
from yolo_edu.labelling.widget import LabellingWidget
from yolo_edu.load import ModelSource, load_detector
from yolo_edu.utils.errors import InputError
from yolo_edu.utils.keywords import suggest_keywords
from yolo_edu.utils.text import normalize_class_name

__all__ = ["label_images"]


@suggest_keywords
def label_images(
    directory: Path | str,
    classes: Sequence[str] | None = None,
    *,
    detector: ModelSource | Detector | None = None,
    images: Iterable[Path | str] = (),
) -> LabellingWidget:
    """Return a widget for drawing boxes. As the last value of a notebook cell, it is displayed.

    Args:
        directory: Images, with or without labels in any format. No existing label file is modified.
        classes: Class names to add to those of the existing labels. With neither, those of `detector`.
        detector: A model, or anything that `load_detector` takes. It proposes boxes for the unlabelled
            images, and the image that it is least sure of comes first.
        images: Names or paths of images to open first, such as those of a report's label errors.
    """
    if isinstance(classes, str) or not all(isinstance(name, str) and name.strip() for name in classes or ()):
        raise InputError(f'`classes` must be a list of names, such as ["nut", "bolt"], got {classes!r}.')
    store = LabelStore(Path(directory))
    detector = None if detector is None else load_detector(detector)
    names = list(dict.fromkeys([*map(normalize_class_name, classes or ()), *store.names]))
    if not (names := names or (detector.names if detector else [])):
        raise InputError(f'{directory} has no labels yet. Name the classes, as in classes=["nut", "bolt"].')
    requested_paths = list(map(store.find_image, [images] if isinstance(images, Path | str) else images))
    proposer = Proposer(detector, names) if detector else None
    queue = ImageQueue([*requested_paths, *store.draft_paths], store.list_unlabelled(), proposer)
    return LabellingWidget(store, queue, names, proposer)
