"""Evaluate an elementwise operation in cache-sized blocks of samples.

On a CPU, a chain of elementwise operations costs far more in memory traffic and page faults than in arithmetic.
Blockwise evaluation keeps each temporary tensor in the cache, and saves only the operands for the backward pass.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from fer_kernels.nn._autograd_state import is_func_transform_active, is_graph_retained

BLOCK_ELEMENTS = 2**18


class ElementwiseOp:
    """An elementwise function with an explicit derivative.

    The first operand, the input, has a batch dimension. Every other operand is either batched, with as many
    dimensions as the input, or has fewer dimensions and is broadcast over the batch.

    Attributes:
        forward: A subclass implements `forward(*operands, out=None)`. It must be differentiable by autograd when `out`
            is None.
        backward: A subclass implements `backward(grad_output, *operands, out)`. It writes the input's gradient to
            `out`, and returns the gradients of the other operands, summed to their shapes. `out` may alias the input,
            so it must not be written before the last read of the input.
        can_overwrite_input: Whether the op holds the only reference to the input, so that the input's gradient may
            reuse its memory.
    """

    forward: Callable[..., Tensor]
    backward: Callable[..., Sequence[Tensor]]
    can_overwrite_input = True

    def allocate_output(self, input: Tensor) -> Tensor:
        """Return an uninitialized output tensor for `input`."""
        return torch.empty_like(input)

    def __call__(self, input: Tensor, *other_operands: Tensor) -> Tensor:
        """Apply the op: blockwise in eager mode, and as ordinary torch operations when traced or transformed."""
        operands = input, *(operand.to(input.dtype) for operand in other_operands)
        if torch.compiler.is_compiling() or torch.jit.is_tracing() or is_func_transform_active():
            return self.forward(*operands)
        return _BlockwiseFunction.apply(self, *operands)


def _iter_blocks(input: Tensor, *other_tensors: Tensor) -> Iterator[Sequence[Tensor]]:
    """Yield the tensors block by block. Batched tensors are split into views, and the others are repeated."""
    tensors = input, *other_tensors
    samples_per_block = max(1, len(input) * BLOCK_ELEMENTS // max(input.numel(), 1))
    if samples_per_block >= len(input) or not input.is_cpu:
        return iter([tensors])
    block_count = math.ceil(len(input) / samples_per_block)
    blocks_by_tensor = [
        tensor.split(samples_per_block) if tensor.ndim == input.ndim else [tensor] * block_count for tensor in tensors
    ]
    return zip(*blocks_by_tensor, strict=True)


def _merge_block_gradients(block_gradients: Sequence[Tensor], is_batched: bool) -> Tensor:
    """Combine the per-block gradients of one operand."""
    if len(block_gradients) == 1:
        return block_gradients[0]
    if is_batched:
        return torch.cat(tuple(block_gradients))
    return torch.stack(tuple(block_gradients)).sum(0)


def _compute_differentiable_gradients(
    op: ElementwiseOp, operands: Sequence[Tensor], grad_output: Tensor
) -> list[Tensor | None]:
    """Differentiate `op.forward` with autograd. `op.backward` works in place, so it has no second derivative."""
    differentiable_operands = [operand for operand in operands if operand.requires_grad]
    output = op.forward(*operands)
    gradients = iter(torch.autograd.grad(output, differentiable_operands, grad_output, create_graph=True))
    return [next(gradients) if operand.requires_grad else None for operand in operands]


class _BlockwiseFunction(torch.autograd.Function):
    """Runs the forward and backward passes of an `ElementwiseOp` block by block."""

    @staticmethod
    def forward(ctx: Any, op: ElementwiseOp, *operands: Tensor) -> Tensor:
        ctx.op = op
        ctx.save_for_backward(*operands)
        output = op.allocate_output(operands[0])
        for *operand_blocks, output_block in _iter_blocks(*operands, output):
            op.forward(*operand_blocks, out=output_block)
        return output

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor | None, ...]:
        op, operands = ctx.op, ctx.saved_tensors
        if torch.is_grad_enabled():  # create_graph=True
            return None, *_compute_differentiable_gradients(op, operands, grad_output)

        input, *other_operands = operands
        reuse_input_memory = op.can_overwrite_input and not is_graph_retained()
        grad_input = input.detach() if reuse_input_memory else torch.empty_like(input)
        gradients_by_block = [
            op.backward(grad_output_block, *operand_blocks, out=grad_input_block)
            for *operand_blocks, grad_output_block, grad_input_block in _iter_blocks(*operands, grad_output, grad_input)
        ]
        gradients_by_operand = zip(*gradients_by_block, strict=True)
        other_gradients = [
            _merge_block_gradients(block_gradients, is_batched=operand.ndim == input.ndim)
            for operand, block_gradients in zip(other_operands, gradients_by_operand, strict=True)
        ]
        return None, grad_input, *other_gradients
