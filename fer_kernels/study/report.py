"""Write a study's Markdown report."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from fer_kernels.files import write_atomic
from fer_kernels.study import statistics
from fer_kernels.study.plots import render_plot
from fer_kernels.study.schema import CellResult, CompletedCell, StudyPlan
from fer_kernels.study.statistics import MeanInterval, Metric, ModelCells
from fer_kernels.study.store import ResultStore

REPORT_FILENAME = "report.md"
METHOD_NOTE = (
    f"Accuracies are percentages, shown as means with {statistics.CONFIDENCE_LEVEL:.0%} Student-t intervals, excluding "
    'collapsed runs. A "vs." column is the difference from the baseline, paired by seed and fold. "Mean validation" is '
    "the validation accuracy averaged over the epochs. The generalization gap is training accuracy minus held-out "
    "accuracy."
)
SPLITS_NOTE = "The epoch and the learning rate are selected on the validation split. Accuracy is on the test split."
FOLDS_NOTE = "The folds merge all splits. The learning rate is selected on the held-out fold, following Perez."

# Maps column headings to formatted values.
type TableRow = dict[str, str]


def write_report(directory: Path) -> Path:
    """Write `report.md` and one `plot-N.png` per dataset. The stored results are only read.

    Args:
        directory: The output directory of a study, which may be incomplete.

    Returns:
        The path of the report.

    Raises:
        UserError: If the directory contains no readable study.
    """
    plan, results = ResultStore(directory).read_study()
    selection_note = SPLITS_NOTE if plan.cells[0].fold is None else FOLDS_NOTE
    blocks = [f"# {_escape_markdown(plan.title)}", f"{METHOD_NOTE} {selection_note}"]
    for dataset_number, (dataset_name, models) in enumerate(_group_cells(plan, results).items(), start=1):
        blocks.append(f"## {_escape_markdown(dataset_name)}")
        blocks.append(_format_table([_build_model_row(plan, dataset_name, name, models) for name in models]))
        if any(len(statistics.group_by_learning_rate(model.completed)) > 1 for model in models.values()):
            blocks.append(_format_table(_build_collapse_rows(models)))
        if any(statistics.exclude_collapsed(model.completed) for model in models.values()):
            plot_name = f"plot-{dataset_number}.png"
            write_atomic(directory / plot_name, render_plot(dataset_name, models))
            blocks.append(f"![{_escape_markdown(dataset_name)}]({plot_name})")
    report_path = directory / REPORT_FILENAME
    write_atomic(report_path, "\n\n".join(blocks) + "\n")
    return report_path


def _group_cells(plan: StudyPlan, results: Mapping[str, CellResult]) -> dict[str, dict[str, ModelCells]]:
    """Group the cells by dataset name and then by model name."""
    groups: dict[str, dict[str, ModelCells]] = defaultdict(lambda: defaultdict(lambda: ModelCells([], [])))
    for cell in plan.cells:
        model = groups[cell.data][cell.model]
        model.planned.append(cell)
        if cell.key in results:
            model.completed.append(CompletedCell.model_validate(dict(cell, result=results[cell.key])))
    return groups


def _build_model_row(plan: StudyPlan, dataset_name: str, model_name: str, models: Mapping[str, ModelCells]) -> TableRow:
    model = models[model_name]
    best_cells = statistics.select_best_learning_rate(model.completed)
    baseline_cells = []
    if plan.baseline is not None and plan.baseline != model_name:
        baseline_cells = statistics.select_best_learning_rate(models[plan.baseline].completed)

    def format_mean(metric: Metric) -> str:
        return _format_interval(statistics.compute_mean_interval([metric(cell.result) for cell in best_cells]))

    def format_difference(metric: Metric) -> str:
        return _format_interval(statistics.compute_paired_difference(best_cells, baseline_cells, metric), signed=True)

    published_accuracy = plan.paper.get(dataset_name, {}).get(model_name)
    missing_accuracy_label = "collapsed" if model.completed else "not run"
    has_curves = all(len(cell.result.curve) > 1 for cell in [*best_cells, *baseline_cells])
    versus = f"vs. {_escape_markdown(plan.baseline or '')}"
    row = {
        "Model": _escape_markdown(model_name),
        "Paper": "" if published_accuracy is None else f"{published_accuracy:.2f}",
        "Accuracy": format_mean(statistics.get_held_out_accuracy) or missing_accuracy_label,
        "Learning rate": f"{best_cells[0].rate:g}" if best_cells and best_cells[0].rate else "",
        f"Accuracy {versus}": format_difference(statistics.get_held_out_accuracy),
        f"Mean validation {versus}": format_difference(statistics.compute_mean_val_accuracy) if has_curves else "",
        "Generalization gap": format_mean(statistics.compute_generalization_gap),
        f"Gap {versus}": format_difference(statistics.compute_generalization_gap),
    }
    if (target := plan.targets.get(dataset_name)) is not None:
        row[f"Seconds to {100 * target:g}%"] = _format_time_to_target(model.completed, target)
    row["Collapsed"] = _format_collapse_count(model.completed)
    row["Completed"] = f"{len(model.completed)} of {len(model.planned)}"
    return row


def _build_collapse_rows(models: Mapping[str, ModelCells]) -> list[TableRow]:
    """Count each model's collapsed cells at each learning rate."""
    rates = sorted({cell.rate for model in models.values() for cell in model.planned if cell.rate}, reverse=True)
    rows = []
    for name, model in models.items():
        groups = statistics.group_by_learning_rate(model.completed)
        counts = {f"{rate:.3g}": _format_collapse_count(groups.get(rate, [])) for rate in rates}
        rows.append({"Collapsed runs by learning rate": _escape_markdown(name), **counts})
    return rows


def _format_collapse_count(cells: Sequence[CompletedCell]) -> str:
    return str(sum(cell.result.collapsed for cell in cells)) if cells else ""


def _format_time_to_target(cells: Sequence[CompletedCell], target: float) -> str:
    if not cells:
        return ""
    return _format_interval(statistics.compute_time_to_target(cells, target), scale=1) or "not reached"


def _format_interval(interval: MeanInterval | None, *, scale: float = 100, signed: bool = False) -> str:
    if interval is None:
        return ""
    mean = format(scale * interval.mean, "+.2f" if signed else ".2f")
    if interval.margin is None:
        return mean
    return f"{mean} ± {scale * interval.margin:.2f}"


def _format_table(rows: Sequence[TableRow]) -> str:
    """Format a Markdown table, omitting the columns that are empty in every row."""
    columns = [column for column in rows[0] if any(row[column] for row in rows)]
    lines = [columns, ["---"] * len(columns)]
    lines += [[row[column] for column in columns] for row in rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _escape_markdown(text: str) -> str:
    return re.sub(r"([\\`*_|<>\[\]])", r"\\\1", " ".join(text.split()))
