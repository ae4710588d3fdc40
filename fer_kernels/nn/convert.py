"""Replace the standard layers of an existing network with kernel layers."""

from collections import defaultdict
from typing import Any, Literal, get_args

import torch
from torch import Tensor, nn

from fer_kernels.nn._validation import to_2tuple, validate_choice
from fer_kernels.nn.kernel import Kernel
from fer_kernels.nn.layers import KernelLinear, KernelPool2d, Kervolution2d, PoolWeights

LayerType = Literal["conv", "pool", "dense"]
Placement = Literal["first", "last", "all", "everywhere"]
Shape = tuple[int, ...]

# Matched by exact type: a subclass may override `forward`, or its parent module may read its weight directly.
LAYER_CLASSES: dict[LayerType, tuple[type[nn.Module], ...]] = {
    "conv": (nn.Conv2d,),
    "pool": (nn.MaxPool2d, nn.AvgPool2d),
    "dense": (nn.Linear,),
}


def kernelize[Model: nn.Module](
    model: Model,
    kernel: Kernel | None = None,
    layers: LayerType = "conv",
    where: Placement = "all",
    *,
    weights: PoolWeights | None = None,
    example: Tensor | None = None,
) -> Model:
    """Replace layers of `model` with kernel layers in place. The new layers reuse the existing parameters.

    Args:
        model: The network to modify.
        kernel: The kernel of the new layers. None means `Polynomial()`.
        layers: `"conv"` replaces Conv2d, `"pool"` MaxPool2d and AvgPool2d, and `"dense"` Linear. Subclasses of these
            are not replaced.
        where: Which matching layers to replace, in `model.modules()` order: `"first"`, `"last"`, or `"all"` (alias
            `"everywhere"`).
        weights: The `weights` argument of new pooling layers. None means `"channel"` if `example` determines the
            layer's channel count, and `"shared"` otherwise.
        example: An input batch for `model`. Pooling layers do not store their channel count, so `model` is run once
            on this batch to record their input shapes.

    Returns:
        `model`, or its replacement if `model` is itself a matching layer.

    Raises:
        ValueError: If no layer matches, a pooling layer uses `dilation` or `return_indices`, or `weights` needs an
            input shape that `example` does not determine.

    Example:
        >>> network = nn.Sequential(nn.Conv2d(1, 4, 3), nn.ReLU(), nn.Conv2d(4, 4, 3))
        >>> [type(layer).__name__ for layer in kernelize(network, where="last")]
        ['Conv2d', 'ReLU', 'Kervolution2d']
    """
    selected_layers = _select_layers(model, layers, where)
    replacements: dict[nn.Module, Any]
    if layers == "pool":
        input_shapes = {} if example is None else _record_input_shapes(model, selected_layers, example)
        reference_parameter = next(model.parameters(), torch.empty(0))
        replacements = {
            layer: _convert_pooling_layer(layer, kernel, weights, input_shapes.get(layer, set()), reference_parameter)
            for layer in selected_layers
        }
    else:
        replacements = {layer: _convert_weighted_layer(layer, kernel) for layer in selected_layers}
    for layer, replacement in replacements.items():
        replacement.train(layer.training)
    for name, module in list(model.named_modules(remove_duplicate=False)):
        if name and module in replacements:
            model.set_submodule(name, replacements[module])
    return replacements.get(model, model)


def _select_layers(model: nn.Module, layers: LayerType, where: Placement) -> list[nn.Module]:
    """Return the modules that `kernelize` replaces."""
    validate_choice("layers", layers, get_args(LayerType))
    validate_choice("where", where, get_args(Placement))
    matching_layers = [module for module in model.modules() if type(module) in LAYER_CLASSES[layers]]
    if not matching_layers:
        class_names = " or ".join(layer_class.__name__ for layer_class in LAYER_CLASSES[layers])
        raise ValueError(f"layers={layers!r} matches no module: the model has no {class_names}")
    if where == "first":
        return matching_layers[:1]
    if where == "last":
        return matching_layers[-1:]
    return matching_layers


def _convert_weighted_layer(layer: Any, kernel: Kernel | None) -> nn.Module:
    """Build the kernel layer for a Conv2d or Linear, with the same weight and bias objects."""
    options = {
        "bias": layer.bias is not None,
        "device": layer.weight.device,
        "dtype": layer.weight.dtype,
        "kernel": kernel,
    }
    replacement: Kervolution2d | KernelLinear
    # The new layer's initial weights are discarded, and sampling them must not advance the global random stream.
    with torch.random.fork_rng(devices=[]):
        if isinstance(layer, nn.Linear):
            replacement = KernelLinear(layer.in_features, layer.out_features, **options)
        else:
            replacement = Kervolution2d(
                layer.in_channels,
                layer.out_channels,
                layer.kernel_size,
                layer.stride,
                layer.padding,
                layer.dilation,
                layer.groups,
                padding_mode=layer.padding_mode,
                **options,
            )
    replacement.weight, replacement.bias = layer.weight, layer.bias
    return replacement


def _convert_pooling_layer(
    layer: Any,
    kernel: Kernel | None,
    weights: PoolWeights | None,
    input_shapes: set[Shape],
    reference_parameter: Tensor,
) -> KernelPool2d:
    """Build the kernel layer for a MaxPool2d or AvgPool2d, with the device and dtype of `reference_parameter`."""
    if to_2tuple("dilation", getattr(layer, "dilation", 1)) != (1, 1) or getattr(layer, "return_indices", False):
        raise ValueError(f"cannot replace {layer}: KernelPool2d does not support dilation or return_indices")
    channel_counts = {shape[0] for shape in input_shapes}
    if not weights:
        weights = "channel" if len(channel_counts) == 1 else "shared"

    channels = input_size = None
    if weights != "shared":
        is_unambiguous = len(channel_counts) == 1 if weights == "channel" else len(input_shapes) == 1
        if not is_unambiguous:
            raise ValueError(
                f"weights={weights!r} requires one input shape for {layer}, got {sorted(input_shapes)}; "
                "pass an example that determines it, or use weights='shared'"
            )
        channels, height, width = next(iter(input_shapes))
        if weights == "location":
            input_size = height, width
    return KernelPool2d(
        channels,
        layer.kernel_size,
        layer.stride,
        layer.padding,
        kernel=kernel,
        weights=weights,
        input_size=input_size,
        ceil_mode=layer.ceil_mode,
        device=reference_parameter.device,
        dtype=reference_parameter.dtype,
    )


def _record_input_shapes(model: nn.Module, layers: list[nn.Module], example: Tensor) -> dict[nn.Module, set[Shape]]:
    """Run `model` on `example` in eval mode, and return the (C, H, W) input shapes of each of `layers`."""
    input_shapes: dict[nn.Module, set[Shape]] = defaultdict(set)

    def record_shape(module: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        input_shapes[module].add(tuple(inputs[0].shape[-3:]))

    training_modes = {module: module.training for module in model.modules()}
    hook_handles = [layer.register_forward_pre_hook(record_shape) for layer in layers]
    try:
        with torch.no_grad():
            model.eval()(example)
    finally:
        for handle in hook_handles:
            handle.remove()
        for module, training in training_modes.items():
            module.training = training
    return input_shapes
