"""Calibrate a classifier's confidence on validation logits."""

import math

import torch.nn.functional as F
from scipy.optimize import minimize_scalar
from torch import Tensor

from fer_kernels.metadata import DEFAULT_UNCERTAINTY_THRESHOLD

# A prediction is uncertain at confidences where the validation accuracy is below this value.
MIN_CONFIDENT_ACCURACY = 0.6
MIN_TEMPERATURE = 0.1
MAX_TEMPERATURE = 10.0


def fit_temperature(logits: Tensor, labels: Tensor) -> float:
    """Fit the divisor of the logits that minimizes the cross-entropy (temperature scaling).

    The labels are smoothed by 1 / (N + 2), so that a small validation set without misclassifications does not
    produce a confidence of 1.

    Args:
        logits: Uncalibrated logits, shape (N, num_classes).
        labels: Class indices, shape (N,). Samples with a negative label are excluded.

    Returns:
        A temperature between `MIN_TEMPERATURE` and `MAX_TEMPERATURE`, or 1 if there are no labeled samples or a logit
        is not finite.
    """
    is_labeled = labels >= 0
    logits, labels = logits[is_labeled].double(), labels[is_labeled]
    if len(labels) == 0 or not logits.isfinite().all():
        return 1.0
    label_smoothing = 1 / (len(labels) + 2)

    def compute_loss(log_temperature: float) -> float:
        return F.cross_entropy(logits / math.exp(log_temperature), labels, label_smoothing=label_smoothing).item()

    bounds = math.log(MIN_TEMPERATURE), math.log(MAX_TEMPERATURE)
    return math.exp(minimize_scalar(compute_loss, bounds=bounds, method="bounded").x)


def fit_threshold(probabilities: Tensor, labels: Tensor) -> float:
    """Fit the confidence threshold below which the accuracy is less than `MIN_CONFIDENT_ACCURACY`.

    Args:
        probabilities: Calibrated probabilities, shape (N, num_classes).
        labels: Class indices, shape (N,).

    Returns:
        The threshold, or `DEFAULT_UNCERTAINTY_THRESHOLD` if no low-confidence range falls below that accuracy or a
        confidence is not finite.
    """
    confidences, predicted_labels = probabilities.max(1)
    confidences, order = confidences.sort()
    is_correct = (predicted_labels == labels)[order]
    # The cumulative deficit rises while the local accuracy is below the minimum, so its peak marks the threshold.
    accuracy_deficit = (MIN_CONFIDENT_ACCURACY - is_correct.double()).cumsum(0)
    last_uncertain_index = int(accuracy_deficit.argmax())
    if accuracy_deficit[last_uncertain_index] <= 0 or not confidences.isfinite().all():
        return DEFAULT_UNCERTAINTY_THRESHOLD
    return confidences[last_uncertain_index : last_uncertain_index + 2].mean().item()
