"""Unoptimized reference implementations of every kernel and layer, computed on unfolded patches."""

import functools
import math

import torch
import torch.nn.functional as F

from fer_kernels.nn import Abel, Dot, Gaussian, KernelLinear, Kervolution2d, Laplacian, Mixture, Polynomial

# The values in docs/kernels.md. They are not imported, so that the reference is independent of the implementation.
DOT_CLIP_LIMIT = 6
INPUT_CLIP_LIMIT = 10
LAPLACIAN_EPSILON = 1e-4

KERNEL_FACTORIES = {
    "poly3": functools.partial(Polynomial, degree=3, offset=0.7),
    "poly4": functools.partial(Polynomial, degree=4),
    "elementwise3": functools.partial(Polynomial, degree=3, offset=0.7, elementwise=True),
    "gaussian": functools.partial(Gaussian, sigma=1.3),
    "laplacian": functools.partial(Laplacian, alpha=0.6),
    "abel": functools.partial(Abel, alpha=0.3),
    "mixture": functools.partial(Mixture, degree=2, sigma=1.3),
}
NORMALIZED_KERNELS = {f"{name}-normalized": factory(normalize=True) for name, factory in KERNEL_FACTORIES.items()}
UNNORMALIZED_KERNELS = {f"{name}-unnormalized": factory(normalize=False) for name, factory in KERNEL_FACTORIES.items()}
KERNELS = {"dot": Dot(), **NORMALIZED_KERNELS, **UNNORMALIZED_KERNELS}


def evaluate_kernel(kernel, x, weight):
    """Evaluate `kernel` on `x` and `weight`, which broadcast to (..., filters, fan_in). Returns (..., filters)."""
    x, weight = torch.broadcast_tensors(x, weight)
    match kernel:
        case Dot():
            return (x * weight).sum(-1)
        case Polynomial(elementwise=True):
            return evaluate_elementwise_polynomial(kernel, x, weight)
        case Polynomial():
            return evaluate_polynomial(kernel, x, weight)
        case Gaussian():
            return evaluate_euclidean(kernel, x, weight, lambda d: torch.exp(-(d**2) / (2 * kernel.sigma**2)))
        case Laplacian():
            return evaluate_euclidean(kernel, x, weight, lambda d: torch.exp(-kernel.alpha * d), LAPLACIAN_EPSILON)
        case Abel():
            return evaluate_abel(kernel, x, weight)
        case Mixture():
            gate = torch.sigmoid(kernel.logit)
            gaussian = evaluate_kernel(kernel.gaussian, x, weight)
            polynomial = evaluate_kernel(kernel.polynomial, x, weight)
            return gate * gaussian + (1 - gate) * polynomial
    raise NotImplementedError(f"no reference implementation for kernel={kernel!r}")


def evaluate_polynomial(kernel, x, weight):
    degree, offset, dot = kernel.degree, kernel.offset, (x * weight).sum(-1)
    if not kernel.normalize:
        return (dot + offset) ** degree
    limit = kernel.initial_offset + DOT_CLIP_LIMIT / degree if degree > 1 else math.inf
    return (dot / degree + offset).clamp(-limit, limit) ** degree - offset**degree


def evaluate_elementwise_polynomial(kernel, x, weight):
    degree, offset = kernel.degree, kernel.offset.reshape(-1, 1)
    if not kernel.normalize:
        return ((x * weight + offset) ** degree).sum(-1)
    if degree > 1:
        x = x.clamp(-INPUT_CLIP_LIMIT * degree, INPUT_CLIP_LIMIT * degree)
    return ((x * weight / degree + offset) ** degree - offset**degree).sum(-1)


def evaluate_euclidean(kernel, x, weight, profile, epsilon=0.0):
    if not kernel.normalize:
        return profile((x - weight).norm(dim=-1))
    difference = F.normalize(x, dim=-1) - F.normalize(weight, dim=-1)
    value = profile(((difference**2).sum(-1) + epsilon).sqrt())
    orthogonal_value = profile(torch.tensor(2.0 + epsilon, dtype=x.dtype).sqrt())
    return x.norm(dim=-1) * weight.norm(dim=-1) * (value - orthogonal_value) / (1 - orthogonal_value)


def evaluate_abel(kernel, x, weight):
    if not kernel.normalize:
        return torch.exp(-kernel.alpha * (x - weight).norm(p=1, dim=-1))
    unit_x, unit_weight = F.normalize(x, dim=-1), F.normalize(weight, dim=-1)
    decay_rate = kernel.alpha / math.sqrt(x.shape[-1])
    value = torch.exp(-decay_rate * (unit_x - unit_weight).abs().sum(-1))
    negated_value = torch.exp(-decay_rate * (unit_x + unit_weight).abs().sum(-1))
    return x.norm(dim=-1) * weight.norm(dim=-1) * (value - negated_value)


def pad_input(layer, x):
    """Apply the padding of a convolution or pooling layer to an (N, C, H, W) input."""
    if layer.padding == "valid":
        return x
    if layer.padding == "same":
        vertical_total = layer.dilation[0] * (layer.kernel_size[0] - 1)
        horizontal_total = layer.dilation[1] * (layer.kernel_size[1] - 1)
        top, left = vertical_total // 2, horizontal_total // 2
        padding = left, horizontal_total - left, top, vertical_total - top
    else:
        top, left = layer.padding
        padding = left, left, top, top
    padding_mode = getattr(layer, "padding_mode", "zeros")
    return F.pad(x, padding, "constant" if padding_mode == "zeros" else padding_mode)


def evaluate_layer(layer, x):
    """Compute the expected value of `layer(x)` for a batched input."""
    if isinstance(layer, KernelLinear):
        output = evaluate_kernel(layer.kernel, x[..., None, :], layer.weight)
        return output if layer.bias is None else output + layer.bias

    x = pad_input(layer, x)
    if isinstance(layer, Kervolution2d):
        groups, dilation, weight = layer.groups, layer.dilation, layer.weight.flatten(1)
    else:
        groups, dilation, weight = x.shape[1], (1, 1), layer.weight.flatten(-2)
        if layer.weights == "location":
            weight = weight.flatten(1, 2).transpose(0, 1)  # (locations, channels, fan_in)
        elif layer.weights == "shared":
            weight = weight.expand(groups, -1)
    patches = F.unfold(x, layer.kernel_size, dilation, 0, layer.stride).mT.unflatten(2, (groups, -1))
    filters_per_group = weight.shape[-2] // groups
    output = evaluate_kernel(layer.kernel, patches.repeat_interleave(filters_per_group, 2), weight)
    if getattr(layer, "bias", None) is not None:
        output = output + layer.bias
    output_height = (x.shape[2] - dilation[0] * (layer.kernel_size[0] - 1) - 1) // layer.stride[0] + 1
    return output.mT.unflatten(2, (output_height, -1))
