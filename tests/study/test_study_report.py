import shutil
from pathlib import Path

import pytest

from fer_kernels.study.spec import read_spec
from fer_kernels.study.store import ResultStore

RESULTS_DIRECTORY = Path(__file__).parents[2] / "docs/results"
COMMITTED_STUDIES = sorted(path.name for path in RESULTS_DIRECTORY.iterdir())


@pytest.fixture
def store():
    return ResultStore(Path("out"))


@pytest.fixture
def rate_sweep_report(load_study, build_result, store, run_cli):
    study = load_study("base: quickstart\nrates: [1, 2]\nseeds: [0, 1]\nbaseline: a\nmodels: {a: {}, b: {name: b}}")
    store.write_plan(study.plan)
    for cell in study.cells:
        result = build_result(
            collapsed=(cell.model, cell.rate, cell.seed) == ("b", 2, 1),
            validation=1 / cell.rate,
            held_out=0.5 + cell.seed / 4,
            training={"a": 0.8, "b": 0.9}[cell.model],
        )
        store.write_result(cell.key, result)
    return run_cli("study", "report", "out")[1]


def test_report_counts_collapsed_cells_by_learning_rate(rate_sweep_report):
    expected = "| Collapsed runs by learning rate | 2 | 1 |\n| --- | --- | --- |\n| a | 0 | 0 |\n| b | 1 | 0 |"
    assert expected in rate_sweep_report


def test_report_pairs_generalization_gaps_by_seed(rate_sweep_report):
    assert "| +10.00 ± 0.00 | 1 | 4 of 4 |" in rate_sweep_report


def test_report_shows_faster_convergence_at_equal_final_accuracy(load_study, build_result, store, run_cli):
    study = load_study("base: quickstart\nbaseline: slow\nmodels: {slow: {}, fast: {name: fast}}")
    store.write_plan(study.plan)
    for cell, accuracies in zip(study.cells, [(0.3, 0.9), (0.7, 0.9)], strict=True):
        curve = [{"epoch": epoch, "seconds": 1, "train": 1, "val": val} for epoch, val in enumerate(accuracies, 1)]
        store.write_result(cell.key, build_result(curve=curve))
    report = run_cli("study", "report", "out")[1]
    assert "| Model | Accuracy | Accuracy vs. slow | Mean validation vs. slow |" in report
    assert "| fast | 90.00 | +0.00 | +20.00 |" in report


def test_report_rejects_a_directory_without_a_study(run_cli_expecting_error):
    assert "missing contains no study" in run_cli_expecting_error("study", "report", "missing")


@pytest.mark.parametrize("name", COMMITTED_STUDIES)
def test_committed_report_equals_generated_report(name, run_cli):
    shutil.copytree(RESULTS_DIRECTORY / name, name, ignore=shutil.ignore_patterns("report.md", "*.png"))
    assert run_cli("study", "report", name)[0] == 0
    assert Path(name, "report.md").read_bytes() == (RESULTS_DIRECTORY / name / "report.md").read_bytes()
    # The bytes of a plot depend on the versions of matplotlib and its fonts, so only the names are compared.
    assert {path.name for path in Path(name).iterdir()} == {path.name for path in (RESULTS_DIRECTORY / name).iterdir()}


@pytest.mark.parametrize("name", COMMITTED_STUDIES)
def test_committed_results_cover_the_bundled_spec(name):
    stored_plan, results = ResultStore(RESULTS_DIRECTORY / name).read_study()
    plan = read_spec(name).plan
    assert stored_plan.model_dump(exclude={"unused": True, "cells": {"__all__": {"result"}}}) == plan.model_dump()
    assert results.keys() == {cell.key for cell in plan.cells}
