"""Lightning callbacks for checkpointing and reproducible resumption."""

import math
import os
from typing import Any

import torch
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.callbacks import Checkpoint

from fer_kernels.training.run_directory import RunDirectory

SEED_MODULUS = 2**32


class EpochCheckpoints(Checkpoint):
    """Saves `last.ckpt` after every epoch, and `best.ckpt` when the validation accuracy is the highest so far.

    Checkpoints store this callback's state under its class name.

    Args:
        run_directory: The run directory to write to.
    """

    def __init__(self, run_directory: RunDirectory) -> None:
        self.run_directory = run_directory
        self.best_accuracy = -math.inf

    def on_train_start(self, trainer: Trainer, pl_module: Any) -> None:
        """Discard a best accuracy that was restored from a checkpoint of another run directory."""
        if not trainer.strategy.broadcast(self.run_directory.get_checkpoint_path("best").exists()):
            self.best_accuracy = -math.inf

    def on_train_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        """Save the checkpoints."""
        if pl_module.validated_this_epoch and pl_module.info.scores["accuracy"] >= self.best_accuracy:
            self.best_accuracy = pl_module.info.scores["accuracy"]
            trainer.save_checkpoint(self.run_directory.get_checkpoint_path("best"), weights_only=False)
        trainer.save_checkpoint(self.run_directory.get_checkpoint_path("last"), weights_only=False)

    def state_dict(self) -> dict[str, Any]:
        """Return the best validation accuracy so far."""
        return {"best": self.best_accuracy}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Restore the output of `state_dict`."""
        self.best_accuracy = state_dict["best"]


class SeedEachEpoch(Callback):
    """Seeds torch from the global seed and the epoch index at the start of every epoch.

    Lightning does not restore the random state. With this callback, a resumed run has the same sample order,
    augmentation and dropout as an uninterrupted run.
    """

    def __init__(self) -> None:
        self.seed = int(os.environ.get("PL_GLOBAL_SEED", torch.initial_seed() % SEED_MODULUS))
        self.is_first_epoch = True

    def on_train_epoch_start(self, trainer: Trainer, pl_module: Any) -> None:
        """Seed torch for this epoch."""
        torch.manual_seed(hash((self.seed, trainer.current_epoch)) % SEED_MODULUS)
        if self.is_first_epoch:
            _restart_train_iterator(trainer)
            self.is_first_epoch = False


def _restart_train_iterator(trainer: Trainer) -> None:
    """Recreate the training iterator, so that it uses the current random state.

    Lightning creates the first epoch's iterator before it calls `on_train_epoch_start`, and has no public API to
    recreate it. `tests/training/test_callbacks.py` fails if this private attribute changes.
    """
    data_fetcher = trainer.fit_loop._data_fetcher
    if data_fetcher is not None:
        iter(data_fetcher)
