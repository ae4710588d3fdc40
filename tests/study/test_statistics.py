import numpy as np
import pytest
from scipy import stats

from fer_kernels.study import statistics
from fer_kernels.study.schema import CellResult, CompletedCell

SAMPLE_SIZES = [2, 3, 5, 30]


def build_cells(accuracies, rate=None, seconds=1, collapsed=False):
    """Build one cell per seed. `validation` is 1 - accuracy, so it ranks cells in the opposite order to `held_out`."""
    cells = []
    for seed, accuracy in enumerate(accuracies):
        curve = [{"epoch": 1, "seconds": seconds, "train": 1, "val": accuracy}]
        result = CellResult(collapsed=collapsed, validation=1 - accuracy, held_out=accuracy, training=1, curve=curve)
        cells.append(CompletedCell(data="data", model="model", rate=rate, seed=seed, fold=None, key="", result=result))
    return cells


def get_bounds(interval):
    return interval.mean - interval.margin, interval.mean + interval.margin


@pytest.fixture
def rate_sweep():
    return build_cells([0.9, 0.9], rate=0.1, seconds=5) + build_cells([0.9, 0.2], rate=0.2, seconds=1)


@pytest.mark.parametrize("sample_size", SAMPLE_SIZES)
def test_mean_interval_matches_scipy(sample_size):
    values = np.random.default_rng(sample_size).random(sample_size).tolist()
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    assert get_bounds(statistics.compute_mean_interval(values)) == pytest.approx(expected)


@pytest.mark.parametrize("sample_size", SAMPLE_SIZES)
def test_paired_difference_matches_scipy_regardless_of_cell_order(sample_size):
    values, baseline_values = np.random.default_rng(sample_size).random((2, sample_size))
    interval = statistics.compute_paired_difference(
        build_cells(values), build_cells(baseline_values)[::-1], statistics.get_held_out_accuracy
    )
    assert get_bounds(interval) == pytest.approx(stats.ttest_rel(values, baseline_values).confidence_interval())


def test_best_learning_rate_is_selected_on_validation(rate_sweep):
    assert statistics.select_best_learning_rate(rate_sweep)[0].rate == 0.2


def test_best_learning_rate_prefers_fewer_collapsed_cells():
    stable = build_cells([0.9, 0.9], rate=0.1)
    unstable = build_cells([0.1], rate=0.2) + build_cells([0.1], rate=0.2, collapsed=True)
    assert statistics.select_best_learning_rate(unstable + stable) == stable


def test_time_to_target_excludes_a_rate_with_a_cell_below_the_target(rate_sweep):
    assert statistics.compute_time_to_target(rate_sweep, 0.8).mean == 5


def test_time_to_target_is_none_if_no_rate_reaches_the_target(rate_sweep):
    assert statistics.compute_time_to_target(rate_sweep, 0.95) is None
