"""Layer-wise learning rate decay, for fine-tuning pretrained networks."""

from collections.abc import Callable, Iterable
from typing import Any

from torch.optim import Optimizer

from fer_kernels.errors import UserError
from fer_kernels.models import Network

# Builds an optimizer from parameters or from parameter groups.
type OptimizerFactory = Callable[[Iterable[Any]], Optimizer]


def build_layer_decay_optimizer(network: Network, layer_decay: float, optimizer_factory: OptimizerFactory) -> Optimizer:
    """Build an optimizer whose learning rate decreases from the head toward the input.

    timm assigns the parameters to layers, and exempts biases, normalization parameters and position embeddings from
    weight decay.

    Args:
        network: The network to train.
        layer_decay: The ratio of each layer's learning rate to that of the next layer.
        optimizer_factory: Builds the optimizer. Its learning rate applies to the head.

    Returns:
        The optimizer. Its first parameter group belongs to the head, so that `train/rate` logs the head's rate.

    Raises:
        UserError: If timm does not define the network's layers.
    """
    if not hasattr(network.body, "group_matcher"):
        raise UserError(
            f"layer_decay={layer_decay} requires a Backbone without up_to, because timm defines the layers",
            parameter="model.layer_decay",
        )
    from timm.optim import param_groups_layer_decay  # deferred, because importing timm takes two seconds

    get_exempt_names = getattr(network.body, "no_weight_decay", set)
    groups = param_groups_layer_decay(network.body, no_weight_decay_list=get_exempt_names(), layer_decay=layer_decay)
    for group in groups:
        if group["weight_decay"] > 0:
            del group["weight_decay"]  # replace timm's default with the optimizer's value
    body_parameters = set(network.body.parameters())
    if other_parameters := [parameter for parameter in network.parameters() if parameter not in body_parameters]:
        groups.append({"params": other_parameters, "lr_scale": 1.0})
    optimizer = optimizer_factory(sorted(groups, key=lambda group: group["lr_scale"], reverse=True))
    for group in optimizer.param_groups:
        group["lr"] *= group.pop("lr_scale")
    return optimizer
