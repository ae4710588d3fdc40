import math

import numpy as np
import pytest

from fer_kernels.metrics import compute_accuracy, compute_mean_class_accuracy

# Class 0: 2 of 3 correct. Class 1: no samples. Class 2: 1 of 1 correct. The last sample has an unknown class.
LABELS = np.array([0, 0, 0, 2, -100])
PREDICTED_LABELS = np.array([0, 0, 1, 2, 0])


def test_accuracy_counts_negative_label_as_incorrect():
    assert compute_accuracy(PREDICTED_LABELS, LABELS) == 3 / 5


def test_mean_class_accuracy_excludes_negative_labels_and_empty_classes():
    assert compute_mean_class_accuracy(PREDICTED_LABELS, LABELS) == pytest.approx((2 / 3 + 1) / 2)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("compute_metric", [compute_accuracy, compute_mean_class_accuracy])
def test_metrics_return_nan_without_samples(compute_metric):
    assert math.isnan(compute_metric(LABELS[:0], LABELS[:0]))
