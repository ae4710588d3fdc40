"""A Lightning callback that records a cell's learning curve."""

import time
from typing import Any

import torch
from lightning.pytorch import Callback, Trainer

from fer_kernels.study.schema import CurvePoint

DECIMAL_PLACES = 6


class LearningCurveRecorder(Callback):
    """Record the accuracies of each validated epoch, and the cumulative time spent in training steps.

    On a CPU the time is the process's CPU time, so concurrent cells do not inflate it.

    Attributes:
        curve: One point per validated epoch.
    """

    def __init__(self) -> None:
        self.curve: list[CurvePoint] = []
        self._total_seconds = 0.0
        self._step_start_time = 0.0

    @property
    def state_key(self) -> str:
        """The key of this callback's state in stored checkpoints."""
        return "Curve"

    def on_train_batch_start(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        self._step_start_time = _get_time(trainer)

    def on_train_batch_end(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        self._total_seconds += _get_time(trainer) - self._step_start_time

    def on_train_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        if not pl_module.validated_this_epoch:
            return
        point = CurvePoint(
            epoch=trainer.current_epoch + 1,
            seconds=round(self._total_seconds, DECIMAL_PLACES),
            train=round(pl_module.train_accuracy.compute().item(), DECIMAL_PLACES),
            val=round(pl_module.info.scores["accuracy"], DECIMAL_PLACES),
        )
        self.curve.append(point)

    def state_dict(self) -> dict[str, Any]:
        return {"epochs": self.curve, "seconds": self._total_seconds}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.curve = state_dict["epochs"]
        self._total_seconds = state_dict["seconds"]


def _get_time(trainer: Trainer) -> float:
    device = trainer.strategy.root_device
    if device.type == "cpu":
        return time.process_time()
    if trainer.is_last_batch:  # synchronizing after every step would leave the GPU idle
        torch.accelerator.synchronize(device)
    return time.perf_counter()
