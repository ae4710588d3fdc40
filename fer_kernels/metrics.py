"""Accuracy metrics shared by training, evaluation and studies.

A negative label marks a sample of a class that the model does not have.
"""

import math

import numpy as np


def compute_accuracy(predicted_labels: np.ndarray, labels: np.ndarray) -> float:
    """Compute the fraction of samples that are classified correctly.

    Args:
        predicted_labels: Predicted class indices, shape (N,).
        labels: True class indices, shape (N,). A sample with a negative label counts as incorrect.

    Returns:
        The accuracy, or NaN if there are no samples.
    """
    if len(labels) == 0:
        return math.nan
    return float(np.mean(predicted_labels == labels))


def compute_mean_class_accuracy(predicted_labels: np.ndarray, labels: np.ndarray) -> float:
    """Compute the unweighted mean of the per-class accuracies (the balanced accuracy).

    Args:
        predicted_labels: Predicted class indices, shape (N,).
        labels: True class indices, shape (N,). Samples with a negative label are excluded.

    Returns:
        The mean over the classes that have samples, or NaN if no class has any.
    """
    class_accuracies = [
        compute_accuracy(predicted_labels[labels == label], labels[labels == label])
        for label in np.unique(labels[labels >= 0])
    ]
    if not class_accuracies:
        return math.nan
    return float(np.mean(class_accuracies))
