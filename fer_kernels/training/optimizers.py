"""The optimizer of the bundled models."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer
from torch.optim.adamw import adamw

from fer_kernels.training.hardware import has_native_bfloat16

# The coefficients of Jordan et al.'s quintic Newton-Schulz iteration, which moves every singular value toward 1.
NEWTON_SCHULZ_COEFFICIENTS = 3.4445, -4.775, 2.0315
NEWTON_SCHULZ_STEPS = 4
NORM_EPSILON = 1e-12  # prevents division by a zero norm
ADAM_BETA1 = 0.9
ADAM_BETA2 = 0.999
ADAM_EPSILON = 1e-8


def _orthogonalize(matrix: Tensor) -> Tensor:
    """Approximate U @ V.T, where U @ S @ V.T is the singular value decomposition of `matrix`."""
    if matrix.shape[0] > matrix.shape[1]:  # the transpose has the smaller Gram matrix
        return _orthogonalize(matrix.T).T
    a, b, c = NEWTON_SCHULZ_COEFFICIENTS
    x = matrix / (matrix.norm() + NORM_EPSILON)
    if has_native_bfloat16(x.device.type):
        x = x.bfloat16()
    for _ in range(NEWTON_SCHULZ_STEPS):
        gram = x @ x.T
        polynomial = torch.addmm(gram, gram, gram, beta=b, alpha=c)  # b * gram + c * gram @ gram
        x = torch.addmm(x, polynomial, x, beta=a)  # a * x + polynomial @ x
    return x.to(matrix.dtype)


class Muon(Optimizer):
    """Orthogonalized momentum for convolution filters, and AdamW for all other parameters.

    `torch.optim.Muon` accepts only 2-D parameters. This class also scales each update by the norm of the layer's
    filters, so that one learning rate suits pretrained layers of any scale.

    Args:
        params: The parameters. Those with four dimensions and more than one input channel count as filters.
        lr: The norm of a layer's update, as a fraction of the norm of its filters.
        momentum: The Nesterov momentum of the filters.
        adam_lr: The learning rate of the other parameters.
        weight_decay: The weight decay of the other parameters.
    """

    def __init__(
        self,
        params: Iterable[Tensor],
        lr: float = 0.01,
        momentum: float = 0.9,
        adam_lr: float = 3e-3,
        weight_decay: float = 0.01,
    ) -> None:
        filters: list[Tensor] = []
        other_parameters: list[Tensor] = []
        for parameter in params:
            if not isinstance(parameter, Tensor):
                raise ValueError("Muon does not accept parameter groups, which layer_decay requires; use AdamW")
            if parameter.ndim == 4 and parameter.shape[1] > 1:
                filters.append(parameter)
            else:
                other_parameters.append(parameter)
        # Checkpoints store the groups in this order, and the state under the keys that the step methods use.
        groups = [
            {"params": filters, "lr": lr, "momentum": momentum},
            {"params": other_parameters, "lr": adam_lr, "weight_decay": weight_decay},
        ]
        super().__init__(groups, {})

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update the parameters that have a gradient.

        Args:
            closure: A function that computes the loss and the gradients.

        Returns:
            The closure's result, or None without a closure.
        """
        loss = None if closure is None else closure()
        with torch.no_grad():
            self._update_filters(self.param_groups[0])
            self._update_other_parameters(self.param_groups[1])
        return loss

    def _update_filters(self, group: dict[str, Any]) -> None:
        for weight in group["params"]:
            if weight.grad is None:
                continue
            state = self.state[weight]
            if not state:
                state["velocity"] = torch.zeros_like(weight)
            state["velocity"].lerp_(weight.grad, 1 - group["momentum"])
            nesterov_update = weight.grad.lerp(state["velocity"], group["momentum"]).permute(0, 2, 3, 1)
            update = _orthogonalize(nesterov_update.flatten(1)).reshape(nesterov_update.shape).permute(0, 3, 1, 2)
            weight.addcmul_(update, weight.norm() / (update.norm() + NORM_EPSILON), value=-group["lr"])

    def _update_other_parameters(self, group: dict[str, Any]) -> None:
        parameters = [parameter for parameter in group["params"] if parameter.grad is not None]
        states = [self.state[parameter] for parameter in parameters]
        for parameter, state in zip(parameters, states, strict=True):
            if not state:
                state.update(mean=torch.zeros_like(parameter), square=torch.zeros_like(parameter), step=torch.zeros(()))
        adamw(
            params=parameters,
            grads=[parameter.grad for parameter in parameters],
            exp_avgs=[state["mean"] for state in states],
            exp_avg_sqs=[state["square"] for state in states],
            max_exp_avg_sqs=[],
            state_steps=[state["step"] for state in states],
            foreach=True,
            amsgrad=False,
            maximize=False,
            beta1=ADAM_BETA1,
            beta2=ADAM_BETA2,
            eps=ADAM_EPSILON,
            lr=group["lr"],
            weight_decay=group["weight_decay"],
        )
