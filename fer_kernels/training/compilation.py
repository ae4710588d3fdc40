"""Compile a network's forward pass for training."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

type ForwardFn = Callable[[Tensor], Tensor]


def compile_for_batch_size(network: nn.Module, batch_size: int, cuda_graphs: bool) -> ForwardFn:
    """Wrap a network in `torch.compile` for one batch size.

    Other batch sizes run eagerly: the smaller last batch of an epoch does not justify a second compilation.

    Args:
        network: The network.
        batch_size: The batch size to compile for.
        cuda_graphs: Whether to use CUDA graphs on a GPU.

    Returns:
        A function from images of shape (N, C, H, W) to the network's output.
    """
    compiled_forward = torch.compile(network.forward, dynamic=False, mode="reduce-overhead" if cuda_graphs else None)

    def forward(images: Tensor) -> Tensor:
        if len(images) != batch_size:
            return network(images)
        # The copy normalizes the strides, because different strides would trigger a recompilation.
        return compiled_forward(images.clone(memory_format=torch.contiguous_format))

    return forward
