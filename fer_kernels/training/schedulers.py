"""The learning rate scheduler of the bundled models."""

from typing import Any

from torch import Tensor
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

# Compilation and autotuning can take minutes during these first steps, which would otherwise consume the warmup.
STARTUP_STEP_COUNT = 4


class WarmupDecay(LRScheduler):
    """Linear warmup from zero, then linear decay to zero at the end of training. It is stepped after every batch.

    Training ends at the step limit from `stretch` or at the time limit from `set_elapsed_time`. The schedule follows
    whichever limit is further advanced.

    Args:
        optimizer: The optimizer.
        warmup: The fraction of the training run that the warmup takes.
    """

    def __init__(self, optimizer: Optimizer, warmup: float = 0.04) -> None:
        # Checkpoints store the values under these attributes' names.
        self.warmup = warmup
        self.startup_seconds = 0.0
        self.total_steps: float = 1
        self.time_fraction = 0.0
        super().__init__(optimizer)

    def stretch(self, total_steps: float) -> None:
        """Set the length of the schedule, which is known only after the dataset is loaded.

        Args:
            total_steps: The number of optimizer steps in the training run, or `math.inf` if only time limits it.
        """
        self.total_steps = total_steps
        for group, learning_rate in zip(self.optimizer.param_groups, self.get_lr(), strict=True):
            group["lr"] = learning_rate

    def set_elapsed_time(self, elapsed_seconds: float, total_seconds: float) -> None:
        """Report the progress toward a time limit, for the next call of `step`.

        The schedule spans the time that remains after the first `STARTUP_STEP_COUNT` steps.

        Args:
            elapsed_seconds: The time since training started.
            total_seconds: The time limit.
        """
        if self.last_epoch < STARTUP_STEP_COUNT:
            self.startup_seconds = elapsed_seconds
        if elapsed_seconds >= total_seconds:
            self.time_fraction = 1.0
        else:
            self.time_fraction = (elapsed_seconds - self.startup_seconds) / (total_seconds - self.startup_seconds)

    def state_dict(self) -> dict[str, Any]:
        """Return the state without the limits, so that a run can be resumed with more epochs or more time."""
        excluded_names = "total_steps", "time_fraction"
        return {name: value for name, value in super().state_dict().items() if name not in excluded_names}

    def get_lr(self) -> list[float | Tensor]:
        """Compute each parameter group's learning rate for the current step."""
        factor = 1 - max(self.last_epoch / self.total_steps, self.time_fraction)
        if self.warmup > 0:
            step_warmup_factor = (self.last_epoch + 1) / max(1, self.warmup * self.total_steps)
            factor = min(factor, max(step_warmup_factor, self.time_fraction / self.warmup))
        return [base_learning_rate * max(0, factor) for base_learning_rate in self.base_lrs]
