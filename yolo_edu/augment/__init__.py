"""Data augmentation that transforms images and their boxes together, built on Albumentations."""

from yolo_edu.augment.augmenter import AugmentedSample, Augmenter, BoxFormat
from yolo_edu.augment.pipelines import default_pipeline, load_pipeline
from yolo_edu.utils.keywords import reject_module_calls

__all__ = ["AugmentedSample", "Augmenter", "BoxFormat", "default_pipeline", "load_pipeline"]

reject_module_calls(__name__)
