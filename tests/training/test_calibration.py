import pytest
import torch

from fer_kernels.training.calibration import MIN_CONFIDENT_ACCURACY, fit_temperature, fit_threshold


@pytest.fixture(scope="module")
def calibrated_samples():
    """Logits, and labels that are sampled from their softmax."""
    generator = torch.Generator().manual_seed(0)
    logits = 2 * torch.randn(50_000, 7, generator=generator)
    return logits, torch.multinomial(logits.softmax(1), 1, generator=generator)[:, 0]


def test_fit_temperature_recovers_logit_scale(calibrated_samples):
    logits, labels = calibrated_samples
    assert fit_temperature(2.5 * logits, labels) == pytest.approx(2.5, rel=0.02)


def test_fit_temperature_limits_confidence_for_few_correct_samples():
    logits = 5 * torch.eye(3)
    temperature = fit_temperature(logits, torch.arange(3))
    assert (logits / temperature).softmax(1).max() < 0.9


def test_fit_threshold_equals_minimum_accuracy_for_calibrated_probabilities(calibrated_samples):
    logits, labels = calibrated_samples
    assert fit_threshold(logits.softmax(1), labels) == pytest.approx(MIN_CONFIDENT_ACCURACY, abs=0.03)
