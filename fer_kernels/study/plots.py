"""Plot a study's learning curves and learning rate sweeps."""

import io
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fer_kernels.study import statistics
from fer_kernels.study.schema import CompletedCell
from fer_kernels.study.statistics import ModelCells

ONE_PANEL_SIZE_INCHES = (6, 4)
TWO_PANEL_SIZE_INCHES = (11, 4)
DPI = 100
COLOR_COUNT = 10  # the length of matplotlib's default color cycle; further models get dashed lines
ERROR_BAR_CAP_SIZE = 2


def render_plot(title: str, models: Mapping[str, ModelCells]) -> bytes:
    """Plot the mean learning curves and, if a model has several learning rates, accuracy against learning rate.

    Args:
        title: The title of the learning curve panel.
        models: The cells of one dataset, by model name.

    Returns:
        The content of a PNG file.
    """
    has_rate_sweep = any(len({cell.rate for cell in model.planned}) > 1 for model in models.values())
    if has_rate_sweep:
        figure = Figure(TWO_PANEL_SIZE_INCHES, layout="constrained")
        curve_axes, rate_axes = figure.subplots(1, 2)
    else:
        figure = Figure(ONE_PANEL_SIZE_INCHES, layout="constrained")
        curve_axes, rate_axes = figure.subplots(), None

    for index, (name, model) in enumerate(models.items()):
        style = {"color": f"C{index % COLOR_COUNT}", "marker": ".", "linestyle": "-" if index < COLOR_COUNT else "--"}
        best_cells = statistics.select_best_learning_rate(model.completed)
        _plot_learning_curve(curve_axes, best_cells, label=_escape_mathtext(name), **style)
        if rate_axes is not None:
            _plot_rate_sweep(rate_axes, model.completed, **style)

    curve_axes.set(xlabel="epoch", ylabel="mean validation accuracy (%)", title=_escape_mathtext(title))
    curve_axes.xaxis.get_major_locator().set_params(integer=True)
    if curve_axes.lines:
        curve_axes.legend(fontsize="small")
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=DPI, metadata={"Software": None})
    return buffer.getvalue()


def _escape_mathtext(text: str) -> str:
    return text.replace("$", r"\$")


def _plot_learning_curve(axes: Axes, cells: Sequence[CompletedCell], **style: Any) -> None:
    accuracies_by_epoch = defaultdict(list)
    for cell in cells:
        for point in cell.result.curve:
            accuracies_by_epoch[point["epoch"]].append(100 * point["val"])
    if accuracies_by_epoch:
        means = [np.mean(accuracies) for accuracies in accuracies_by_epoch.values()]
        axes.plot(list(accuracies_by_epoch), means, **style)


def _plot_rate_sweep(axes: Axes, cells: Sequence[CompletedCell], **style: Any) -> None:
    points = []
    for rate, group in statistics.group_by_learning_rate(statistics.exclude_collapsed(cells)).items():
        if interval := statistics.compute_mean_interval([100 * cell.result.validation for cell in group]):
            points.append((rate, interval.mean, interval.margin or 0))
    if points:
        rates, means, margins = zip(*sorted(points), strict=True)
        axes.errorbar(rates, means, margins, capsize=ERROR_BAR_CAP_SIZE, **style)
    axes.set(xscale="log", xlabel="learning rate", title="excluding collapsed runs")
