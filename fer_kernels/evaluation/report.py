"""Build and write the evaluation report."""

import json
import logging
from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np

from fer_kernels.datamodules import ImageDataModule
from fer_kernels.datamodules.cropping import CropStatus
from fer_kernels.datamodules.samples import IGNORE_INDEX, OTHER_CLASS_NAME, Split
from fer_kernels.errors import UserError
from fer_kernels.evaluation.class_matching import match_classes
from fer_kernels.evaluation.metrics import compute_accuracy_interval, compute_report_metrics
from fer_kernels.evaluation.page import render_page
from fer_kernels.files import atomic_output_path, write_atomic
from fer_kernels.inference import Recognizer
from fer_kernels.media.image import array_to_rgb

logger = logging.getLogger(__name__)

JSON_FILENAME = "report.json"
HTML_FILENAME = "report.html"
MAX_LISTED_MISCLASSIFICATIONS = 24
BATCH_SIZE = 512


def evaluate_model(
    model: str, datamodule: ImageDataModule, split: Split, output_directory: Path, overwrite: bool
) -> dict[str, Any]:
    """Evaluate a model on a dataset split, and write `report.json` and `report.html`.

    Args:
        model: The name of a bundled model, or the path of an ONNX model file.
        datamodule: The dataset.
        split: The split to evaluate.
        output_directory: The directory for the two files. It is created if necessary.
        overwrite: Whether to replace an existing report.

    Returns:
        The content of `report.json`.

    Raises:
        UserError: If a report exists and `overwrite` is false, or if `build_report` raises it.
    """
    json_path = output_directory / JSON_FILENAME
    html_path = output_directory / HTML_FILENAME
    if not overwrite and (json_path.exists() or html_path.exists()):
        raise UserError(
            f"{output_directory} already contains a report; use another output directory, or enable overwrite",
            parameter="overwrite",
        )
    report, misclassified_crops = build_report(model, datamodule, split)
    # Neither file is replaced until both are written, so that a full disk cannot leave a mismatched pair.
    with atomic_output_path(json_path) as temporary_json_path:
        write_atomic(temporary_json_path, json.dumps(report, indent=1))
        write_atomic(html_path, render_page(report, misclassified_crops).encode(errors="backslashreplace"))
    return report


def build_report(model: str, datamodule: ImageDataModule, split: Split) -> tuple[dict[str, Any], list[np.ndarray]]:
    """Evaluate a model on a dataset split.

    Args:
        model: The name of a bundled model, or the path of an ONNX model file.
        datamodule: The dataset. Its classes are matched to the model's by name.
        split: The split to evaluate.

    Returns:
        The content of `report.json`, and one uint8 RGB crop of shape (H, W, 3) per entry of its `mistakes`.

    Raises:
        UserError: If the model cannot be loaded, no class matches, or the split has no readable samples.
    """
    recognizer = Recognizer(model)
    model_info = recognizer.model.info
    model_labels = match_classes(datamodule.classes, recognizer.classes)
    dataset = datamodule.build_dataset(split)
    if (model_info.crop.mode == "none") != (datamodule.crop.mode == "none"):
        logger.warning(
            "The model was trained with crop=%s, but is evaluated with crop=%s.",
            model_info.crop.mode,
            datamodule.crop.mode,
        )

    crops = datamodule.index.cache.load_crops()
    index_batches = batched(dataset.sample_indices, BATCH_SIZE, strict=False)
    probabilities = np.concatenate([recognizer.classify(crops[list(indices)]) for indices in index_batches])
    predicted_labels = probabilities.argmax(axis=1)
    confidences = probabilities.max(axis=1)
    labels = np.array([IGNORE_INDEX if label == IGNORE_INDEX else model_labels[label] for label in dataset.labels])

    misclassifications = []
    misclassified_crops = []
    for dataset_index in _select_confident_misclassifications(confidences, predicted_labels, labels):
        sample_index = dataset.sample_indices[dataset_index]
        dataset_label = dataset.labels[dataset_index]
        misclassifications.append(
            {
                "name": datamodule.index.names[sample_index],
                "label": OTHER_CLASS_NAME if dataset_label == IGNORE_INDEX else datamodule.classes[dataset_label],
                "answer": recognizer.classes[predicted_labels[dataset_index]],
                "confidence": float(confidences[dataset_index]),
            }
        )
        misclassified_crops.append(array_to_rgb(crops[sample_index]))

    is_unreadable = (datamodule.index.splits == split) & (datamodule.crop_statuses == CropStatus.UNREADABLE)
    is_duplicate = _find_training_duplicates(datamodule, dataset.sample_indices)
    report = {
        "model": recognizer.model.path.name,
        "data": type(datamodule).__name__.removesuffix("DataModule"),
        "split": split,
        "crop": datamodule.crop.mode,
        "unreadable": int(is_unreadable.sum()),
        **compute_report_metrics(probabilities, labels, recognizer.classes, model_info.uncertain_below),
        "without_copies": compute_accuracy_interval(predicted_labels[~is_duplicate], labels[~is_duplicate]),
        "mistakes": misclassifications,
    }
    return report, misclassified_crops


def _select_confident_misclassifications(
    confidences: np.ndarray, predicted_labels: np.ndarray, labels: np.ndarray
) -> np.ndarray:
    """Return the indices of the most confident incorrect predictions, in descending order of confidence."""
    incorrect_indices = np.flatnonzero(predicted_labels != labels)
    order = np.argsort(-confidences[incorrect_indices], kind="stable")
    return incorrect_indices[order[:MAX_LISTED_MISCLASSIFICATIONS]]


def _find_training_duplicates(datamodule: ImageDataModule, sample_indices: np.ndarray) -> np.ndarray:
    """Return a boolean mask of the samples whose crop is pixel-identical to a training crop."""
    crops = datamodule.index.cache.load_crops()
    training_hashes = {hash(crops[index].tobytes()) for index in datamodule.get_split_indices("train")}
    return np.array([hash(crops[index].tobytes()) in training_hashes for index in sample_indices], bool)
