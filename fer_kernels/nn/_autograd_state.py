"""Queries of autograd's state that torch has no public API for. These are the package's only private torch calls."""

import torch


def is_func_transform_active() -> bool:
    """Return whether the caller runs inside a `torch.func` transform, such as `vmap`, `grad` or `jvp`.

    The transforms do not support the `out=` arguments that blockwise evaluation relies on.
    """
    return torch._C._are_functorch_transforms_active()


def is_graph_retained() -> bool:
    """Return whether the current backward pass has `retain_graph=True`.

    If it does not, a gradient may overwrite a saved tensor, which saves one allocation of the layer's output size.
    In `benchmarks/layers.py`, that reduces the peak memory of a polynomial kervolution by a quarter.
    """
    return torch._C._autograd._get_current_graph_task_keep_graph()
