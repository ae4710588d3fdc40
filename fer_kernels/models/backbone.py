"""Networks from timm, optionally truncated."""

from collections import OrderedDict
from typing import Any

import torch
from torch import nn

from fer_kernels.models.network import Network


class Backbone(Network):
    """A timm network with a new classification head.

    Args:
        num_classes: The number of output logits.
        name: The timm model name, such as `resnet18.a1_in1k`.
        pretrained: Whether to download pretrained weights from huggingface.co.
        up_to: The name of the last layer to keep, such as `layer3.0`. Global average pooling and one dense layer are
            appended. The network must apply its layers sequentially, as ResNet and EfficientNet do.
        channels: The number of input channels: 1 for grayscale, 3 for RGB.
        size: The height and width, in pixels, to which images are resized.
        dropout: The dropout probability before the head.
        standardize: Whether to scale each image to mean 0 and standard deviation 1.
        drop_path: The stochastic depth rate: the probability of skipping a residual branch in training.
        **kwargs: Passed to `Network`.

    Raises:
        ValueError: If `name` is not a timm model, or `up_to` is not one of its layers.
    """

    def __init__(
        self,
        num_classes: int = 7,
        name: str = "resnet18.a1_in1k",
        pretrained: bool = False,
        up_to: str | None = None,
        channels: int = 3,
        size: int = 100,
        dropout: float = 0.0,
        standardize: bool = True,
        drop_path: float = 0.0,
        **kwargs: Any,
    ) -> None:
        import timm  # deferred: the import takes two seconds, and other networks do not need it

        if not timm.is_model(name):  # create_model would also accept a hub address or a local directory
            raise ValueError(f"name must be a model listed by timm.list_models(), got {name!r}")
        timm_options: dict[str, Any] = {}
        if drop_path:
            timm_options["drop_path_rate"] = drop_path
        if getattr(timm.get_pretrained_cfg(name), "fixed_input_size", False):  # such as a vision transformer
            timm_options["img_size"] = size
        body = timm.create_model(
            name, pretrained, in_chans=channels, num_classes=num_classes, drop_rate=dropout, **timm_options
        )
        if up_to is not None:
            if up_to not in dict(body.named_modules()):
                stage_names = ", ".join(stage_name for stage_name, _ in body.named_children())
                raise ValueError(
                    f"up_to must be a layer of {name} ({stage_names}) or a submodule of one, got {up_to!r}"
                )
            features = _truncate_module(body, up_to.split("."))
            with torch.no_grad():
                feature_count = features.eval()(torch.zeros(1, channels, size, size)).shape[1]
            head = nn.Sequential(
                nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Dropout(dropout), nn.Linear(feature_count, num_classes)
            )
            body = nn.Sequential(OrderedDict(features=features.train(), head=head))
        super().__init__(body, channels, size, standardize, **kwargs)


def _truncate_module(module: nn.Module, last_layer_path: list[str]) -> nn.Module:
    """Return the layers of `module` up to and including the nested submodule at `last_layer_path`."""
    if not last_layer_path:
        return module
    layers = OrderedDict()
    for name, child in module.named_children():
        if name == last_layer_path[0]:
            layers[name] = _truncate_module(child, last_layer_path[1:])
            break
        layers[name] = child
    return nn.Sequential(layers)
