import json
import math

import numpy as np
import pytest
import torch
from torchmetrics.functional.classification import multiclass_calibration_error

from fer_kernels.datamodules.samples import IGNORE_INDEX
from fer_kernels.evaluation.metrics import compute_accuracy_interval, compute_report_metrics

pytestmark = pytest.mark.filterwarnings("error")

Z_95 = 1.959963984540054  # the 0.975 quantile of the standard normal distribution
# Class "c" is never predicted, and class "d" neither occurs nor is predicted.
CLASSES = ("a", "b", "c", "d")
LABELS = np.array([0, 0, 0, 1, 1, 2, IGNORE_INDEX])
PROBABILITIES = np.array(
    [
        [0.9, 0.1, 0.0, 0.0],
        [0.9, 0.1, 0.0, 0.0],
        [0.3, 0.45, 0.25, 0.0],
        [0.1, 0.9, 0.0, 0.0],
        [0.1, 0.9, 0.0, 0.0],
        [0.45, 0.3, 0.25, 0.0],
        [0.9, 0.1, 0.0, 0.0],
    ]
)


@pytest.fixture
def metrics():
    return compute_report_metrics(PROBABILITIES, LABELS, CLASSES, uncertain_below=0.5)


def compute_wilson_interval(correct_count, sample_count):
    center = correct_count + Z_95**2 / 2
    half_width = Z_95 * math.sqrt(correct_count * (sample_count - correct_count) / sample_count + Z_95**2 / 4)
    return [(center - half_width) / (sample_count + Z_95**2), (center + half_width) / (sample_count + Z_95**2)]


@pytest.mark.parametrize(("correct_count", "sample_count"), [(0, 5), (5, 5), (1, 1), (29, 100), (2702, 3153)])
def test_accuracy_interval_matches_wilson_formula(correct_count, sample_count):
    predicted_labels = (np.arange(sample_count) < correct_count).astype(int)
    result = compute_accuracy_interval(predicted_labels, np.ones(sample_count, int))
    assert result["interval"] == pytest.approx(compute_wilson_interval(correct_count, sample_count))


def test_accuracy_interval_is_none_without_samples():
    assert compute_accuracy_interval(LABELS[:0], LABELS[:0]) == {"samples": 0, "accuracy": None, "interval": None}


def test_accuracy_counts_other_class_as_misclassified(metrics):
    assert (metrics["samples"], metrics["samples_of_other_classes"], metrics["accuracy"]) == (7, 1, 4 / 7)
    assert metrics["interval"] == pytest.approx(compute_wilson_interval(4, 7))


def test_mean_class_accuracy_averages_classes_with_samples(metrics):
    assert metrics["mean_class_accuracy"] == pytest.approx((2 / 3 + 1 + 0) / 3)


def test_confusion_matrix_has_true_classes_as_rows(metrics):
    assert metrics["confusion"] == [[2, 1, 0, 0], [0, 2, 0, 0], [1, 0, 0, 0], [0, 0, 0, 0]]


@pytest.mark.parametrize(
    ("key", "expected_values"),
    [
        ("samples", [3, 2, 1, 0]),
        ("recall", [2 / 3, 1, 0, None]),
        ("precision", [2 / 4, 2 / 3, None, None]),
        ("f1", [4 / 7, 4 / 5, 0, None]),
    ],
)
def test_per_class_metric_matches_expected_values(metrics, key, expected_values):
    assert [metrics["per_class"][name][key] for name in CLASSES] == pytest.approx(expected_values)


def test_recall_interval_uses_class_sample_count(metrics):
    assert metrics["per_class"]["a"]["recall_interval"] == pytest.approx(compute_wilson_interval(2, 3))


def test_uncertain_metrics_partition_samples_at_threshold(metrics):
    uncertain = metrics["uncertain"]
    assert (uncertain["share"], uncertain["rest"]["samples"], uncertain["rest"]["accuracy"]) == (2 / 7, 5, 4 / 5)


def test_metrics_are_valid_json_when_no_sample_has_model_class():
    metrics = compute_report_metrics(PROBABILITIES, np.full_like(LABELS, IGNORE_INDEX), CLASSES, uncertain_below=0.5)
    decoded = json.loads(json.dumps(metrics, allow_nan=False))
    assert (decoded["accuracy"], decoded["mean_class_accuracy"]) == (0, None)
    assert decoded["confusion"] == [[0] * 4] * 4


@pytest.mark.parametrize("seed", range(5))
def test_calibration_error_matches_torchmetrics(seed):
    generator = np.random.default_rng(seed)
    probabilities = generator.dirichlet([0.5] * len(CLASSES), 300)
    labels = generator.integers(0, len(CLASSES), 300)
    expected = multiclass_calibration_error(torch.tensor(probabilities), torch.tensor(labels), len(CLASSES), n_bins=15)
    metrics = compute_report_metrics(probabilities, labels, CLASSES, uncertain_below=0.5)
    assert metrics["calibration"]["error"] == pytest.approx(expected.item(), abs=1e-6)
