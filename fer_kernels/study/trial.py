"""Train and evaluate one cell."""

import json
from pathlib import Path

import numpy as np
import torch
from torch.utils.data import DataLoader, Subset

from fer_kernels.datamodules.samples import Split
from fer_kernels.metrics import compute_accuracy
from fer_kernels.study.learning_curve import LearningCurveRecorder
from fer_kernels.study.schema import CellResult, FitOptions
from fer_kernels.study.spec import Cell
from fer_kernels.training.checkpoints import LoadedCheckpoint
from fer_kernels.training.classifier import DivergedError
from fer_kernels.training.cli import TrainingCLI
from fer_kernels.training.fit import fit_model
from fer_kernels.training.run_directory import RunDirectory

# A run has collapsed unless its validation accuracy exceeds that of a majority-class predictor by this margin.
COLLAPSE_MARGIN = 0.05
# The training accuracy is estimated on a fixed random subset.
MAX_TRAINING_SAMPLES = 5000
SUBSET_SEED = 0
DISABLED_OUTPUT_OPTIONS = [
    ("trainer.logger", False),
    ("trainer.enable_progress_bar", False),
    ("trainer.enable_model_summary", False),
]


def format_cli_args(options: FitOptions) -> list[str]:
    """Format options as `--key=value` arguments for `TrainingCLI`. Values other than strings are encoded as JSON."""
    return [f"--{key}={value if isinstance(value, str) else json.dumps(value)}" for key, value in options]


def run_cell(cell: Cell, work_directory: Path, machine_options: FitOptions) -> CellResult:
    """Train and evaluate a cell.

    Args:
        cell: The cell to train.
        work_directory: The directory for checkpoints. Training resumes from the last one, if there is one.
        machine_options: Options of `fit` that are applied after the cell's options.

    Returns:
        The cell's result. It has no accuracies if the loss diverged.

    Raises:
        UserError: If the cell's config or data is invalid.
    """
    run = RunDirectory(work_directory)
    options = [*cell.options, *machine_options, *DISABLED_OUTPUT_OPTIONS]
    last_checkpoint_path = run.get_checkpoint_path("last")
    if last_checkpoint_path.exists():
        options.append(("ckpt_path", str(last_checkpoint_path)))
    work_directory.mkdir(parents=True, exist_ok=True)
    run.config_path.write_text(json.dumps(cell.config))

    cli = TrainingCLI("fit", ["--config", str(run.config_path), *format_cli_args(options)], work_directory)
    recorder = LearningCurveRecorder()
    # The recorder runs first, so that each checkpoint includes the point of its own epoch.
    cli.trainer.callbacks.insert(0, recorder)  # type: ignore[attr-defined]
    device = cli.trainer.strategy.root_device.type
    try:
        fit_model(cli)
    except DivergedError:
        return CellResult(options=cell.options, device=device, collapsed=True, curve=recorder.curve)

    if cell.fold is None:
        best_checkpoint = LoadedCheckpoint.open(run.get_checkpoint_path("best"))
        best_checkpoint.restore(cli.model.network)
        validation_accuracy = best_checkpoint.info.scores["accuracy"]
        held_out_accuracy = _evaluate_split(cli, "test")
        training_accuracy = _evaluate_split(cli, "train", MAX_TRAINING_SAMPLES)
    else:
        # Following Perez, use the epoch with the highest training accuracy.
        best_point = max(recorder.curve, key=lambda point: point["train"])
        validation_accuracy = held_out_accuracy = best_point["val"]
        training_accuracy = best_point["train"]

    majority_accuracy = _compute_majority_class_accuracy(cli.datamodule.build_dataset("val").labels)
    return CellResult(
        options=cell.options,
        device=device,
        collapsed=validation_accuracy < majority_accuracy + COLLAPSE_MARGIN,
        validation=validation_accuracy,
        held_out=held_out_accuracy,
        training=training_accuracy,
        curve=recorder.curve,
    )


def _compute_majority_class_accuracy(labels: np.ndarray) -> float:
    majority_label = np.bincount(labels[labels >= 0]).argmax()
    return compute_accuracy(np.full_like(labels, majority_label), labels)


@torch.no_grad()
def _evaluate_split(cli: TrainingCLI, split: Split, max_samples: int | None = None) -> float:
    """Compute the accuracy on a split, without augmentation or dropout."""
    dataset = cli.datamodule.build_dataset(split)
    indices = np.random.default_rng(SUBSET_SEED).permutation(len(dataset))[:max_samples]
    device = cli.trainer.strategy.root_device
    model = cli.model.to(device).eval()
    predicted_labels, labels = [], []
    for images, batch_labels in DataLoader(Subset(dataset, indices.tolist()), cli.datamodule.batch_size):
        predicted_labels += model(images.to(device)).argmax(dim=1).tolist()
        labels += batch_labels.tolist()
    return compute_accuracy(np.array(predicted_labels), np.array(labels))
