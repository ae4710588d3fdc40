"""Per-epoch checkpoints and seeds, which make a resumed run identical to an uninterrupted one."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from lightning.pytorch import Callback
from torch.testing import assert_close

from fer_kernels.training.callbacks import EpochCheckpoints
from fer_kernels.training.fit import fit_model
from fer_kernels.training.run_directory import RunDirectory

QUICKSTART_ARGS = ["--config=quickstart", "--trainer.accelerator=cpu"]
QUICKSTART_LEARNING_RATE = 0.001
V1_CHECKPOINT_PATH = Path(__file__).parents[1] / "data/format_v1/last.ckpt"
EPOCH_COUNT = 6
POLL_INTERVAL_SECONDS = 0.01
PLATEAU_SCHEDULER = {
    "class_path": "lightning.pytorch.cli.ReduceLROnPlateau",
    "init_args": {"monitor": "val/accuracy", "patience": 1, "factor": 0.5},
}


class BatchRecorder(Callback):
    """Sets the random state before the training iterator is created, and records the labels of each batch."""

    def __init__(self, initial_seed):
        self.initial_seed = initial_seed
        self.labels = []

    def on_fit_start(self, trainer, pl_module):
        torch.manual_seed(self.initial_seed)

    def on_train_batch_start(self, trainer, pl_module, batch, batch_idx):
        self.labels.append(batch[1].tolist())


def load_last_checkpoint(run_directory):
    return torch.load(run_directory.get_checkpoint_path("last"), weights_only=True)


def kill_fit_after_second_epoch(args, run_directory):
    command = [sys.executable, "-m", "fer_kernels", "fit", *args]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, start_new_session=True) as process:
        while (
            not run_directory.get_checkpoint_path("last").exists() or load_last_checkpoint(run_directory)["epoch"] < 1
        ):
            assert process.poll() is None
            time.sleep(POLL_INTERVAL_SECONDS)
        os.killpg(process.pid, signal.SIGKILL)
    assert load_last_checkpoint(run_directory)["epoch"] < EPOCH_COUNT - 1


@pytest.mark.parametrize(
    "optimizer_args",
    [
        ["--lr_scheduler", json.dumps(PLATEAU_SCHEDULER), "--data.num_workers=1"],
        ["--optimizer=fer_kernels.training.Muon", "--lr_scheduler=WarmupDecay"],
    ],
    ids=["plateau", "muon"],
)
def test_resumed_run_matches_uninterrupted_run(optimizer_args, run_training):
    args = [*QUICKSTART_ARGS, *optimizer_args, "--data.augment.rotate=10"]
    args += [f"--trainer.max_epochs={EPOCH_COUNT}", "--trainer.limit_train_batches=20"]
    run_directory = RunDirectory(Path("runs/quickstart/version_0").absolute())
    kill_fit_after_second_epoch(args, run_directory)

    assert run_training(*args, "--ckpt_path=last").run_directory == run_directory

    resumed = load_last_checkpoint(run_directory)
    uninterrupted = load_last_checkpoint(run_training(*args).run_directory)
    assert_close(resumed["state_dict"], uninterrupted["state_dict"], rtol=0, atol=0)
    assert resumed["lr_schedulers"] == uninterrupted["lr_schedulers"]
    # The comparison covers the scheduler only if it has changed the learning rate.
    assert resumed["optimizer_states"][0]["param_groups"][0]["lr"] < QUICKSTART_LEARNING_RATE


def test_first_epoch_order_is_independent_of_earlier_random_state(build_training_cli):
    """Fails if `trainer.fit_loop._data_fetcher` no longer restarts the training iterator."""
    recorders = [BatchRecorder(initial_seed=1), BatchRecorder(initial_seed=2)]
    # Augmentation enables the worker process, with which the order is sampled as soon as the iterator is created.
    worker_args = ["--data.augment.rotate=10", "--data.num_workers=1"]
    for recorder in recorders:
        cli = build_training_cli(*QUICKSTART_ARGS, *worker_args, "--trainer.fast_dev_run=2")
        cli.trainer.callbacks.append(recorder)
        fit_model(cli)
    assert len(recorders[0].labels) == 2
    assert recorders[0].labels == recorders[1].labels


def test_epoch_checkpoints_loads_v1_state(tmp_path):
    callback = EpochCheckpoints(RunDirectory(tmp_path))
    stored_state = torch.load(V1_CHECKPOINT_PATH, weights_only=True)["callbacks"][callback.state_key]
    callback.load_state_dict(stored_state)
    assert callback.state_dict() == stored_state
