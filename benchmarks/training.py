"""Compare the throughput of `fit` with that of a minimal torch loop on the same network and preloaded batches.

    python benchmarks/training.py --config paper/fer2013 --data.root DIR [any option of fit]

The two loops alternate within one process, so that they have the same allocator settings and system load.
"""

import copy
import itertools
import statistics
import sys
import tempfile
import time
from typing import Any

import torch
import torch.nn.functional as F
from lightning.pytorch import Callback

from fer_kernels.training.cli import TrainingCLI
from fer_kernels.training.fit import fit_model
from fer_kernels.training.process import configure_training_process

STEPS_PER_ROUND = 10
WARMUP_ROUNDS = 1
MEASURED_ROUNDS = 6
BASELINE_LEARNING_RATE = 1e-3


class InterleavedBaselineTimer(Callback):
    """Runs the baseline loop after every `STEPS_PER_ROUND` training steps, and records the duration of both.

    Args:
        cli: The training run, which supplies the network and the batches.
    """

    def __init__(self, cli: TrainingCLI) -> None:
        self.network = copy.deepcopy(cli.model.network)
        self.optimizer = torch.optim.Adam(self.network.parameters(), BASELINE_LEARNING_RATE, fused=True)
        self.batches = list(itertools.islice(cli.datamodule.train_dataloader(), STEPS_PER_ROUND))
        self.fit_seconds: list[float] = []
        self.baseline_seconds: list[float] = []
        self.fit_start_time = 0.0

    def on_train_batch_end(self, trainer: Any, pl_module: Any, outputs: Any, batch: Any, batch_idx: int) -> None:
        """Run the baseline loop if this step completes a round."""
        if (batch_idx + 1) % STEPS_PER_ROUND != 0:
            return
        baseline_start_time = time.perf_counter()
        for images, labels in self.batches:
            self.optimizer.zero_grad()
            F.cross_entropy(self.network(images), labels).backward()
            self.optimizer.step()
        self.baseline_seconds.append(time.perf_counter() - baseline_start_time)
        self.fit_seconds.append(baseline_start_time - self.fit_start_time)
        self.fit_start_time = time.perf_counter()


def main() -> None:
    """Run the benchmark with the command line's `fit` options, and print the median throughputs."""
    configure_training_process()
    step_count = STEPS_PER_ROUND * (WARMUP_ROUNDS + MEASURED_ROUNDS)
    with tempfile.TemporaryDirectory() as output_directory:
        overrides = [
            f"--trainer.max_steps={step_count}",
            "--trainer.accelerator=cpu",
            f"--trainer.default_root_dir={output_directory}",
        ]
        cli = TrainingCLI("fit", [*sys.argv[1:], *overrides])
        timer = InterleavedBaselineTimer(cli)
        cli.trainer.callbacks.append(timer)  # type: ignore[attr-defined]
        fit_model(cli)
    images_per_round = STEPS_PER_ROUND * cli.datamodule.batch_size
    fit_throughput = images_per_round / statistics.median(timer.fit_seconds[WARMUP_ROUNDS:])
    baseline_throughput = images_per_round / statistics.median(timer.baseline_seconds[WARMUP_ROUNDS:])
    print(
        f"\nfit: {fit_throughput:.0f} images/s; baseline loop: {baseline_throughput:.0f} images/s; "
        f"ratio {fit_throughput / baseline_throughput:.2f}"
    )


if __name__ == "__main__":
    main()
