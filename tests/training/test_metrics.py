import math

import pytest
import torch

from fer_kernels.datamodules.samples import IGNORE_INDEX
from fer_kernels.training.metrics import compute_epoch_metrics


def test_compute_epoch_metrics_counts_ignored_label_only_in_accuracy_and_samples():
    logits = torch.tensor([[0.8, 0.2], [0.4, 0.6], [0.3, 0.7], [0.9, 0.1]]).log()
    labels = torch.tensor([0, 0, 1, IGNORE_INDEX])
    expected = {"loss": -math.log(0.8 * 0.4 * 0.7) / 3, "accuracy": 0.5, "mean_class_accuracy": 0.75, "samples": 4}
    assert compute_epoch_metrics(logits, labels) == pytest.approx(expected)
