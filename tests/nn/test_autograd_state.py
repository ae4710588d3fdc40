"""These tests fail if torch removes or changes the private functions that `_autograd_state` wraps."""

import pytest
import torch

from fer_kernels.nn._autograd_state import is_func_transform_active, is_graph_retained
from fer_kernels.nn._polynomial_ops import PowerOp


@pytest.mark.parametrize(
    ("transform", "expected"),
    [(lambda function: function, False), (torch.vmap, True), (torch.func.grad, True)],
    ids=["eager", "vmap", "grad"],
)
def test_is_func_transform_active_detects_transforms(transform, expected):
    results = []

    def record_state(x):
        results.append(is_func_transform_active())
        return x.sum()

    transform(record_state)(torch.ones(2))
    assert results == [expected]


@pytest.mark.parametrize("retain_graph", [False, True])
def test_is_graph_retained_reports_retain_graph(retain_graph):
    results = []
    x = torch.ones(2, requires_grad=True)
    x.register_hook(lambda _: results.append(is_graph_retained()))
    x.sum().backward(retain_graph=retain_graph)
    assert results == [retain_graph]


@pytest.mark.parametrize("retain_graph", [False, True])
def test_elementwise_op_reuses_input_memory_unless_graph_is_retained(retain_graph):
    x = torch.ones(2, 3, requires_grad=True)
    (gradient,) = torch.autograd.grad(PowerOp(2)(x, torch.zeros(3)).sum(), x, retain_graph=retain_graph)
    assert (gradient.data_ptr() == x.data_ptr()) is not retain_graph
