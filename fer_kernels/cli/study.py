"""The `study run` and `study report` commands."""

import itertools
from argparse import Namespace
from pathlib import Path

from fer_kernels.study.runner import run_cells, select_shard
from fer_kernels.study.schema import CellResult
from fer_kernels.study.spec import Cell, read_spec
from fer_kernels.study.store import ResultStore


def run_command(options: Namespace) -> int:
    """Run the subcommand that `options.subcommand` names, and return the exit status."""
    if options.subcommand == "run":
        _run_study(options)
    else:
        _report_study(options.results_directory)
    return 0


def _run_study(options: Namespace) -> None:
    study = read_spec(options.spec)
    store = ResultStore(options.output)
    cells = select_shard(study.cells, options.shard)
    completed_keys = set(store.read_results())
    pending_cells = [cell for cell in cells if cell.key not in completed_keys]
    if options.dry_run:
        for cell in cells:
            status = "done" if cell.key in completed_keys else "to run"
            print(f"{status:8}{cell}")
    print(f"{study.plan.title}: {len(cells)} cells, {len(pending_cells)} to run.", flush=True)
    if options.dry_run:
        return

    completion_counter = itertools.count(1)

    def print_progress(cell: Cell, result: CellResult) -> None:
        outcome = "collapsed" if result.collapsed else f"validation accuracy {result.validation:.2%}"
        print(f"[{next(completion_counter)}/{len(pending_cells)}] {cell}: {outcome}", flush=True)

    store.write_plan(study.plan)
    run_cells(pending_cells, store, data_root=options.root, jobs=options.jobs, on_result=print_progress)
    if results_path := store.consolidate(study.plan):
        print(f"Wrote {results_path}.")


def _report_study(directory: Path) -> None:
    from fer_kernels.study.report import write_report  # imports numpy and matplotlib, which `study run` does not need

    report_path = write_report(directory)
    print(report_path.read_text(encoding="utf-8"))
    print(f"Wrote {report_path}.")
