import pytest
import torch
from torch import nn
from torch.testing import assert_close

from fer_kernels.training import Muon

LEARNING_RATE = 0.01


@pytest.fixture
def filter_step():
    """The initial filters, their gradient and the update of one Muon step, each with one row per filter."""
    torch.manual_seed(0)
    filters = nn.Parameter(torch.randn(4, 3, 3, 3))
    # Rows of different scales make the gradient differ from its orthogonal factor.
    filters.grad = torch.randn_like(filters) * torch.tensor([1, 1, 5, 10]).reshape(4, 1, 1, 1)
    initial_filters = filters.detach().clone()
    Muon([filters], lr=LEARNING_RATE).step()
    return initial_filters.flatten(1), filters.grad.flatten(1), (initial_filters - filters).flatten(1)


def test_muon_updates_filters_along_orthogonal_factor_of_gradient(filter_step):
    _, gradient, update = filter_step
    u, _, vt = torch.linalg.svd(gradient, full_matrices=False)
    assert torch.cosine_similarity(update.flatten(), (u @ vt).flatten(), dim=0) > 0.97


def test_muon_scales_update_by_filter_norm(filter_step):
    initial_filters, _, update = filter_step
    assert_close(update.norm(), LEARNING_RATE * initial_filters.norm())


def test_muon_updates_other_parameters_like_adamw():
    torch.manual_seed(0)
    actual, expected = nn.Parameter(torch.ones(4)), nn.Parameter(torch.ones(4))
    actual.grad = expected.grad = torch.randn(4)
    Muon([actual]).step()
    torch.optim.AdamW([expected], lr=3e-3, weight_decay=0.01).step()
    assert_close(actual, expected)
