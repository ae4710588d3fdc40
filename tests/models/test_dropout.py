"""Tests of the CPU-optimized `Dropout`."""

import pytest
import torch
from torch.testing import assert_close

from fer_kernels.models.dropout import INT16_PER_INT64, Dropout

FREQUENCY_TOLERANCE = 0.006

pytestmark = pytest.mark.parametrize("probability", [0.0, 1e-6, 0.1, 0.5, 0.9])


@pytest.fixture(params=[torch.contiguous_format, torch.channels_last], ids=str)
def x(request):
    """A positive input, so that an output is zero only if it was dropped."""
    return (torch.rand(101, 5, 31, 33) + 1).to(memory_format=request.param).requires_grad_()


def apply_seeded_dropout(x, probability):
    torch.manual_seed(0)
    return Dropout(probability)(x)


def compute_drop_mask(x, probability):
    """Return a flat mask, in `channels_last` order, that is 1 for dropped elements."""
    return (apply_seeded_dropout(x, probability) == 0).permute(0, 2, 3, 1).flatten().float()


def test_dropout_frequency_matches_probability_at_each_int16_offset(x, probability):
    drop_mask = compute_drop_mask(x, probability)
    frequencies = [drop_mask[offset::INT16_PER_INT64].mean().item() for offset in range(INT16_PER_INT64)]
    assert frequencies == pytest.approx([probability] * INT16_PER_INT64, abs=FREQUENCY_TOLERANCE)


def test_dropout_drops_adjacent_elements_independently(x, probability):
    drop_mask = compute_drop_mask(x, probability)
    joint_frequency = (drop_mask[1:] * drop_mask[:-1]).mean().item()
    assert joint_frequency == pytest.approx(probability**2, abs=FREQUENCY_TOLERANCE)


def test_dropout_rescales_kept_elements(x, probability):
    output = apply_seeded_dropout(x, probability)
    assert_close(output, torch.where(output == 0, 0, x / (1 - probability)))


def test_dropout_gradient_equals_scaled_mask(x, probability):
    output = apply_seeded_dropout(x, probability)
    assert_close(torch.autograd.grad(output.sum(), x)[0], output / x)


def test_dropout_is_deterministic_for_fixed_seed(x, probability):
    assert torch.equal(apply_seeded_dropout(x, probability), apply_seeded_dropout(x, probability))


def test_dropout_is_identity_in_eval_mode(x, probability):
    assert torch.equal(Dropout(probability).eval()(x), x)
