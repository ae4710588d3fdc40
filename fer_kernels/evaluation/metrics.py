"""The metrics of the evaluation report.

A negative label marks a sample of a class that the model lacks, which counts as misclassified. The dictionaries are
written to `report.json`, so their keys are a stored format. An undefined metric is None.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.stats import binomtest
from sklearn.metrics import confusion_matrix, precision_recall_fscore_support

from fer_kernels.metrics import compute_accuracy, compute_mean_class_accuracy

CONFIDENCE_LEVEL = 0.95
CALIBRATION_BIN_COUNT = 15


def compute_accuracy_interval(predicted_labels: np.ndarray, labels: np.ndarray) -> dict[str, Any]:
    """Compute the accuracy and its Wilson score interval at `CONFIDENCE_LEVEL`.

    Args:
        predicted_labels: Predicted class indices, shape (N,).
        labels: True class indices, shape (N,).

    Returns:
        `samples` (N), `accuracy`, and `interval` as [low, high]. The last two are None if N is 0.
    """
    sample_count = len(labels)
    if sample_count == 0:
        return {"samples": 0, "accuracy": None, "interval": None}
    accuracy = compute_accuracy(predicted_labels, labels)
    correct_count = round(accuracy * sample_count)
    interval = binomtest(correct_count, sample_count).proportion_ci(CONFIDENCE_LEVEL, method="wilson")
    return {"samples": sample_count, "accuracy": accuracy, "interval": [float(interval.low), float(interval.high)]}


def compute_calibration_error(
    confidences: np.ndarray, predicted_labels: np.ndarray, labels: np.ndarray
) -> dict[str, Any]:
    """Compute the top-label expected calibration error over `CALIBRATION_BIN_COUNT` equal-width bins.

    Args:
        confidences: The probability of each predicted class, shape (N,).
        predicted_labels: Predicted class indices, shape (N,).
        labels: True class indices, shape (N,).

    Returns:
        `error`, the sample-weighted mean of |confidence - accuracy| over the bins, and `bins`, which lists the mean
        `confidence` and the result of `compute_accuracy_interval` for each non-empty bin.
    """
    bin_indices = np.minimum((confidences * CALIBRATION_BIN_COUNT).astype(int), CALIBRATION_BIN_COUNT - 1)
    bins = []
    for bin_index in np.unique(bin_indices):
        is_in_bin = bin_indices == bin_index
        bin_accuracy = compute_accuracy_interval(predicted_labels[is_in_bin], labels[is_in_bin])
        bins.append({"confidence": float(confidences[is_in_bin].mean()), **bin_accuracy})
    total_error = sum(abs(entry["confidence"] - entry["accuracy"]) * entry["samples"] for entry in bins)
    return {"error": total_error / len(labels), "bins": bins}


def compute_report_metrics(
    probabilities: np.ndarray, labels: np.ndarray, classes: Sequence[str], uncertain_below: float
) -> dict[str, Any]:
    """Compute the overall, per-class and calibration metrics of a set of predictions.

    Args:
        probabilities: Class probabilities, shape (N, num_classes), with N > 0.
        labels: True class indices, shape (N,).
        classes: The model's class names, in label order.
        uncertain_below: The confidence below which a prediction is flagged as uncertain.

    Returns:
        The JSON-serializable keys `samples`, `accuracy`, `interval`, `mean_class_accuracy`,
        `samples_of_other_classes`, `classes`, `per_class`, `confusion`, `calibration` and `uncertain`.
    """
    predicted_labels = probabilities.argmax(axis=1)
    confidences = probabilities.max(axis=1).astype(np.float64)
    is_uncertain = confidences < uncertain_below
    return {
        **compute_accuracy_interval(predicted_labels, labels),
        "mean_class_accuracy": _replace_nan_with_none(compute_mean_class_accuracy(predicted_labels, labels)),
        "samples_of_other_classes": int(np.count_nonzero(labels < 0)),
        "classes": list(classes),
        "per_class": _compute_per_class_metrics(predicted_labels, labels, classes),
        "confusion": _compute_confusion_matrix(predicted_labels, labels, len(classes)).tolist(),
        "calibration": compute_calibration_error(confidences, predicted_labels, labels),
        "uncertain": {
            "below": uncertain_below,
            "share": float(is_uncertain.mean()),
            "rest": compute_accuracy_interval(predicted_labels[~is_uncertain], labels[~is_uncertain]),
        },
    }


def _compute_per_class_metrics(
    predicted_labels: np.ndarray, labels: np.ndarray, classes: Sequence[str]
) -> dict[str, dict[str, Any]]:
    precisions, recalls, f1_scores, sample_counts = precision_recall_fscore_support(
        labels, predicted_labels, labels=np.arange(len(classes)), average=None, zero_division=np.nan
    )
    per_class_metrics = {}
    for label, class_name in enumerate(classes):
        is_in_class = labels == label
        class_accuracy = compute_accuracy_interval(predicted_labels[is_in_class], labels[is_in_class])
        per_class_metrics[class_name] = {
            "samples": int(sample_counts[label]),
            "recall": _replace_nan_with_none(recalls[label]),
            "recall_interval": class_accuracy["interval"],
            "precision": _replace_nan_with_none(precisions[label]),
            "f1": _replace_nan_with_none(f1_scores[label]),
        }
    return per_class_metrics


def _compute_confusion_matrix(predicted_labels: np.ndarray, labels: np.ndarray, class_count: int) -> np.ndarray:
    """Count samples by true class (rows) and predicted class (columns), excluding negative labels."""
    if (labels < 0).all():  # scikit-learn raises an error in this case
        return np.zeros((class_count, class_count), int)
    return confusion_matrix(labels, predicted_labels, labels=np.arange(class_count))


def _replace_nan_with_none(value: float) -> float | None:
    return None if math.isnan(value) else float(value)
