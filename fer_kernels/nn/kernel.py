"""The kernel base class and the linear kernel."""

import copy
from typing import Self

from torch import Tensor, nn

from fer_kernels.nn.geometry import Geometry


class Kernel(nn.Module):
    """Base class of kernel functions, which replace the dot product between an input patch and a filter.

    A subclass implements `forward` in terms of the `Geometry` reductions, and then works in all three layer types. A
    layer expands each scalar parameter of its kernel to one value per filter.

    Attributes:
        takes_bias: If True, `forward` receives the layer's bias (or None) as a fourth argument and must add it. This
            can save a pass over the output.
    """

    takes_bias = False
    _shared = False

    def forward(self, x: Tensor, weight: Tensor, geometry: Geometry) -> Tensor:
        """Evaluate the kernel for every patch and filter.

        Args:
            x: The layer's input, of shape (N, C, H, W), or (N, in_features) in a dense layer.
            weight: The layer's weight. Its first dimension indexes the filters.
            geometry: The layer's patch reductions.

        Returns:
            A tensor of shape (N, filters, H_out, W_out), or (N, filters) in a dense layer.
        """
        raise NotImplementedError(f"{type(self).__name__} must implement forward(x, weight, geometry)")

    def shared(self) -> Self:
        """Create a copy whose parameters are shared by all layers that receive it.

        Returns:
            A kernel that layers use without copying. Its scalar parameters stay scalars.
        """
        kernel = copy.deepcopy(self)
        kernel._shared = True
        return kernel

    def clone_for_layer(self, filter_count: int, weight: Tensor) -> Self:
        """Create the kernel instance that a layer stores.

        Args:
            filter_count: The size to which scalar parameters are expanded.
            weight: The layer's weight, which determines the device and dtype.

        Returns:
            A deep copy with per-filter parameters, or this kernel itself if it is shared.
        """
        if self._shared:
            return self.to(weight)
        kernel = copy.deepcopy(self)
        for module in kernel.modules():
            for name, parameter in list(module.named_parameters(recurse=False)):
                if parameter.ndim == 0:
                    per_filter_values = parameter.detach().repeat(filter_count)
                    setattr(module, name, nn.Parameter(per_filter_values, parameter.requires_grad))
        return kernel.to(weight)

    def forward_with_bias(self, x: Tensor, weight: Tensor, geometry: Geometry, bias: Tensor | None) -> Tensor:
        """Call the kernel as in `forward`, and add `bias`, which has shape (filters,) or is None."""
        if self.takes_bias:
            return self(x, weight, geometry, bias)
        return add_bias(self(x, weight, geometry), geometry, bias)


def add_bias(response: Tensor, geometry: Geometry, bias: Tensor | None) -> Tensor:
    """Add a per-filter bias to a kernel's output.

    Args:
        response: The kernel's output.
        geometry: The layer's geometry.
        bias: A tensor of shape (filters,) or (1,), or None.

    Returns:
        A new tensor, even without a bias. Autograd may have saved `response`, and an in-place activation may follow.
    """
    if bias is None:
        return response.clone()
    return response + geometry.per_filter(bias).to(response.dtype)


class Dot(Kernel):
    """The linear kernel `x.w`. A layer with this kernel equals Conv2d, Linear, or a strided depthwise convolution.

    Args:
        normalize: Has no effect. It is accepted so that all built-in kernels have this argument.
    """

    takes_bias = True

    def __init__(self, normalize: bool = True) -> None:
        super().__init__()

    def forward(self, x: Tensor, weight: Tensor, geometry: Geometry, bias: Tensor | None = None) -> Tensor:
        return geometry.dot(x, weight, bias)
