"""Statistics over the completed cells of one model on one dataset."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit  # the Student-t quantile function; importing scipy.stats takes much longer

from fer_kernels.study.schema import CellResult, CompletedCell, PlannedCell

CONFIDENCE_LEVEL = 0.95

type Metric = Callable[[CellResult], float]


@dataclass(frozen=True)
class ModelCells:
    """The cells of one model on one dataset: all planned ones, and those that have a result."""

    planned: list[PlannedCell]
    completed: list[CompletedCell]


@dataclass(frozen=True)
class MeanInterval:
    """A sample mean and the half-width of its confidence interval. `margin` is None for a single value."""

    mean: float
    margin: float | None


def compute_mean_interval(values: Sequence[float]) -> MeanInterval | None:
    """Return the mean of `values` with its Student-t interval at `CONFIDENCE_LEVEL`, or None if there are no values."""
    if not values:
        return None
    if len(values) == 1:
        return MeanInterval(values[0], None)
    standard_error = float(np.std(values, ddof=1)) / math.sqrt(len(values))
    critical_value = float(stdtrit(len(values) - 1, (1 + CONFIDENCE_LEVEL) / 2))
    return MeanInterval(float(np.mean(values)), critical_value * standard_error)


def exclude_collapsed(cells: Sequence[CompletedCell]) -> list[CompletedCell]:
    """Return the cells that did not collapse."""
    return [cell for cell in cells if not cell.result.collapsed]


def group_by_learning_rate(cells: Sequence[CompletedCell]) -> dict[float | None, list[CompletedCell]]:
    """Group cells by learning rate. The key is None for cells that use the base config's rate."""
    groups = defaultdict(list)
    for cell in cells:
        groups[cell.rate].append(cell)
    return dict(groups)


def select_best_learning_rate(cells: Sequence[CompletedCell]) -> list[CompletedCell]:
    """Select the learning rate with the most non-collapsed cells, breaking ties by mean validation accuracy.

    Args:
        cells: The cells of one model on one dataset.

    Returns:
        The non-collapsed cells at that rate. The list is empty if every cell collapsed.
    """

    def rank_group(group: list[CompletedCell]) -> tuple[int, float]:
        return len(group), sum(cell.result.validation for cell in group)

    return max(group_by_learning_rate(exclude_collapsed(cells)).values(), key=rank_group, default=[])


def get_held_out_accuracy(result: CellResult) -> float:
    """Return the accuracy on the test split or the held-out fold."""
    return result.held_out


def compute_generalization_gap(result: CellResult) -> float:
    """Return the training accuracy minus the held-out accuracy."""
    return result.training - result.held_out


def compute_mean_val_accuracy(result: CellResult) -> float:
    """Return the validation accuracy averaged over the epochs, which is higher for faster convergence."""
    return float(np.mean([point["val"] for point in result.curve]))


def compute_paired_difference(
    cells: Sequence[CompletedCell], baseline_cells: Sequence[CompletedCell], metric: Metric
) -> MeanInterval | None:
    """Compute the mean difference in a metric between a model and the baseline, paired by seed and fold.

    Args:
        cells: The model's non-collapsed cells at one learning rate.
        baseline_cells: The baseline's non-collapsed cells at one learning rate.
        metric: Maps a cell's result to the value to compare.

    Returns:
        The mean of (model - baseline) over the (seed, fold) pairs that both have, or None if there is no such pair.
    """
    baseline_values = {(cell.seed, cell.fold): metric(cell.result) for cell in baseline_cells}
    differences = [
        metric(cell.result) - baseline_values[cell.seed, cell.fold]
        for cell in cells
        if (cell.seed, cell.fold) in baseline_values
    ]
    return compute_mean_interval(differences)


def compute_time_to_target(cells: Sequence[CompletedCell], target: float) -> MeanInterval | None:
    """Compute the mean training time until the validation accuracy first reaches `target`.

    Args:
        cells: The cells of one model on one dataset.
        target: The validation accuracy, as a fraction.

    Returns:
        The seconds at the fastest learning rate whose cells all reach the target, or None if there is no such rate.
    """
    intervals = []
    for group in group_by_learning_rate(cells).values():
        times = [seconds for cell in group if (seconds := _find_time_to_target(cell.result, target)) is not None]
        if len(times) == len(group) and (interval := compute_mean_interval(times)):
            intervals.append(interval)
    return min(intervals, key=lambda interval: interval.mean, default=None)


def _find_time_to_target(result: CellResult, target: float) -> float | None:
    return next((point["seconds"] for point in result.curve if point["val"] >= target), None)
