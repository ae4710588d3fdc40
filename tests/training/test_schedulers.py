"""`WarmupDecay`, and the validation of the final weights under each kind of limit."""

import math

import numpy as np
import pytest
import torch
from lightning.pytorch import Callback
from lightning.pytorch.callbacks import Timer
from torch import nn

from fer_kernels.training import WarmupDecay
from fer_kernels.training.checkpoints import LoadedCheckpoint
from fer_kernels.training.fit import fit_model
from fer_kernels.training.schedulers import STARTUP_STEP_COUNT

QUICKSTART_ARGS = ["--config=quickstart", "--trainer.accelerator=cpu", "--trainer.limit_train_batches=4"]
WARMUP_DECAY_ARGS = [
    "--lr_scheduler=fer_kernels.training.WarmupDecay",
    "--lr_scheduler.warmup=0.2",
    "--optimizer.lr=0.01",
]


def build_scheduler(warmup, total_steps):
    scheduler = WarmupDecay(torch.optim.SGD([nn.Parameter(torch.ones(1))], lr=1.0), warmup)
    scheduler.stretch(total_steps)
    return scheduler


def record_learning_rates(scheduler, step_end_times, total_seconds=None):
    """Return the learning rate before the first step and after each step."""
    learning_rates = [scheduler.optimizer.param_groups[0]["lr"]]
    for elapsed_seconds in step_end_times:
        scheduler.optimizer.step()
        if total_seconds is not None:
            scheduler.set_elapsed_time(elapsed_seconds, total_seconds)
        scheduler.step()
        learning_rates.append(scheduler.optimizer.param_groups[0]["lr"])
    return learning_rates


class StepRecorder(Callback):
    """Records the learning rate of each step, and the step count at each validation."""

    def __init__(self):
        self.learning_rates = []
        self.validation_steps = []

    def on_train_batch_start(self, trainer, *_):
        self.learning_rates.append(trainer.optimizers[0].param_groups[0]["lr"])

    def on_validation_end(self, trainer, _):
        self.validation_steps.append(trainer.global_step)


@pytest.fixture
def fit_with_step_clock(build_training_cli, monkeypatch):
    """Return a function that runs `fit` under a clock that advances by one second per step."""

    def fit(*args):
        cli, recorder = build_training_cli(*QUICKSTART_ARGS, *args), StepRecorder()
        monkeypatch.setattr(Timer, "time_elapsed", lambda *_: float(cli.trainer.global_step))
        cli.trainer.callbacks.append(recorder)
        fit_model(cli)
        return cli, recorder

    return fit


def test_warmup_decay_increases_then_decreases_learning_rate():
    assert record_learning_rates(build_scheduler(0.4, 5), range(5)) == pytest.approx([0.5, 0.8, 0.6, 0.4, 0.2, 0])


@pytest.mark.parametrize("warmup", [0, 0.25])
def test_warmup_decay_spans_time_after_startup(warmup):
    step_end_times = [60] * STARTUP_STEP_COUNT + [65, 70, 80, 100, 110]
    learning_rates = record_learning_rates(build_scheduler(warmup, math.inf), step_end_times, total_seconds=100)
    assert learning_rates[-5:] == pytest.approx([0.5 if warmup else 0.875, 0.75, 0.5, 0, 0])


@pytest.mark.parametrize("seed", range(10))
def test_warmup_decay_reaches_zero_at_earlier_limit(seed):
    generator = np.random.default_rng(seed)
    total_steps = int(generator.integers(20, 60))
    step_end_times = generator.uniform(0.1, 1.9, 100).cumsum()
    total_seconds = generator.uniform(20, 60)
    final_step = min(total_steps, int(np.searchsorted(step_end_times, total_seconds)) + 1)
    learning_rates = record_learning_rates(build_scheduler(0.1, total_steps), step_end_times, total_seconds)
    assert learning_rates.index(0) == final_step


def test_warmup_decay_ignores_distant_time_limit():
    actual = record_learning_rates(build_scheduler(0.1, 30), range(30), total_seconds=1000)
    assert actual == record_learning_rates(build_scheduler(0.1, 30), range(30))


def test_fit_decays_learning_rate_by_time(fit_with_step_clock):
    cli, recorder = fit_with_step_clock(*WARMUP_DECAY_ARGS, "--trainer.max_epochs=-1", "--trainer.max_time=00:00:00:14")
    expected_factors = [0] * 5 + [0.5, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 0.1]
    assert recorder.learning_rates == pytest.approx([0.01 * factor for factor in expected_factors])
    assert cli.trainer.optimizers[0].param_groups[0]["lr"] == 0


def test_fit_resumes_with_longer_time_limit(fit_with_step_clock):
    args = *WARMUP_DECAY_ARGS, "--trainer.max_epochs=-1"
    fit_with_step_clock(*args, "--trainer.max_time=00:00:00:08")
    _, recorder = fit_with_step_clock(*args, "--trainer.max_time=00:00:00:14", "--ckpt_path=last")
    assert recorder.learning_rates[1:] == pytest.approx([0.005, 0.004, 0.003, 0.002, 0.001])


@pytest.mark.parametrize(
    ("limit", "final_step"),
    [("--trainer.max_time=00:00:00:10", 10), ("--trainer.max_steps=10", 10), ("--trainer.max_epochs=3", 12)],
)
def test_fit_validates_final_weights(fit_with_step_clock, limit, final_step):
    cli, recorder = fit_with_step_clock("--trainer.max_epochs=9", "--trainer.check_val_every_n_epoch=2", limit)
    assert recorder.validation_steps == [8, final_step]
    last_checkpoint = LoadedCheckpoint.open(cli.run_directory.get_checkpoint_path("last"))
    assert last_checkpoint.info.scores == cli.model.info.scores
