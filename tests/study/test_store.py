"""Consolidation must not lose a result, however shards are combined or interrupted."""

import errno
import json
import multiprocessing
import shutil
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pytest

from fer_kernels.errors import UserError
from fer_kernels.study import store as store_module
from fer_kernels.study.store import ResultStore


@pytest.fixture
def store():
    return ResultStore(Path("out"))


@pytest.fixture
def load_seeds(load_study):
    """Return a function that builds a study with one cell per seed."""
    return lambda *seeds: load_study(f"base: quickstart\nseeds: {list(seeds)}")


@pytest.fixture
def write_cells(build_result):
    """Return a function that stores a study's plan and results, as a shard does before it consolidates."""

    def write(store, study, cells=None):
        store.write_plan(study.plan)
        for cell in study.cells if cells is None else cells:
            store.write_result(cell.key, build_result(held_out=cell.seed / 100))

    return write


def list_names(store):
    return sorted(path.relative_to(store.directory).as_posix() for path in store.directory.rglob("*"))


def get_stored_seeds(store):
    return sorted(round(100 * result.held_out) for result in store.read_results().values())


def test_consolidate_leaves_one_file(store, load_seeds, write_cells):
    study = load_seeds(0, 1)
    write_cells(store, study)
    store.get_work_directory(study.cells[0].key).mkdir(parents=True)
    results = store.read_results()
    results_path = store.consolidate(study.plan)
    assert list_names(store) == [results_path.name]
    assert store.read_results() == results


def test_consolidate_writes_one_cell_per_line(store, load_seeds, write_cells):
    study = load_seeds(0, 1, 2)
    write_cells(store, study)
    lines = store.consolidate(study.plan).read_text().splitlines()
    assert [json.loads(line.rstrip(","))["seed"] for line in lines if '"result"' in line] == [0, 1, 2]


def test_consolidate_is_idempotent(store, load_seeds, write_cells):
    study = load_seeds(0, 1)
    write_cells(store, study)
    content = store.consolidate(study.plan).read_bytes()
    assert store.consolidate(study.plan).read_bytes() == content


def test_consolidate_does_not_change_an_incomplete_study(store, load_seeds, write_cells):
    study = load_seeds(0, 1)
    write_cells(store, study, study.cells[:1])
    names = list_names(store)
    assert store.consolidate(study.plan) is None
    assert list_names(store) == names


def test_consolidate_keeps_results_of_an_earlier_spec(store, load_seeds, write_cells):
    for study in (load_seeds(0), load_seeds(1), load_seeds(2)):
        write_cells(store, study)
        store.consolidate(study.plan)
    assert get_stored_seeds(store) == [0, 1, 2]
    assert len(list_names(store)) == 1


def test_consolidate_keeps_unknown_result_fields(store, load_seeds, build_result):
    study = load_seeds(0)
    store.write_result(study.cells[0].key, build_result(note="rerun on a GPU"))
    assert "rerun on a GPU" in store.consolidate(study.plan).read_text()


def test_consolidate_keeps_unrelated_files(store, load_seeds, write_cells):
    study = load_seeds(0)
    write_cells(store, study)
    unrelated_names = {"cells/notes.json", "results-summary.json", "cells/.0123456789ab.partial.json"}
    for name in unrelated_names:
        (store.directory / name).write_text("not JSON")
    store.consolidate(study.plan)
    assert unrelated_names <= set(list_names(store))


def test_consolidate_on_a_full_disk_changes_nothing(store, load_seeds, write_cells, monkeypatch):
    def raise_disk_full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    study = load_seeds(0, 1)
    write_cells(store, study)
    names = list_names(store)
    monkeypatch.setattr("os.fsync", raise_disk_full)
    with pytest.raises(OSError, match="No space left"):
        store.consolidate(study.plan)
    assert list_names(store) == names


@pytest.mark.parametrize("deletion_count", range(4))  # two cell files, the earlier results file and the plan
def test_consolidate_interrupted_between_deletions_loses_nothing(
    store, load_seeds, write_cells, monkeypatch, deletion_count
):
    earlier_study, study = load_seeds(0), load_seeds(0, 1, 2)
    write_cells(store, earlier_study)
    store.consolidate(earlier_study.plan)
    write_cells(store, study, study.cells[1:])
    unlink, deleted_paths = Path.unlink, []

    def unlink_until_interrupted(path, missing_ok=False):
        if path.exists():
            if len(deleted_paths) == deletion_count:
                raise KeyboardInterrupt
            deleted_paths.append(path)
        unlink(path, missing_ok)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "unlink", unlink_until_interrupted)
        store.consolidate(study.plan)
    assert store.read_study()[0] == study.plan
    assert get_stored_seeds(store) == [0, 1, 2]
    store.consolidate(study.plan)
    assert len(list_names(store)) == 1


def test_consolidate_with_a_stale_snapshot_keeps_newer_results(store, load_seeds, write_cells, monkeypatch):
    study, extended_study = load_seeds(0), load_seeds(0, 1)
    write_cells(store, study)

    def consolidate_concurrently_then_write(path, content):
        monkeypatch.setattr(store_module, "write_atomic", write_atomic)
        write_cells(store, extended_study)
        store.consolidate(extended_study.plan)
        write_atomic(path, content)

    write_atomic = store_module.write_atomic
    monkeypatch.setattr(store_module, "write_atomic", consolidate_concurrently_then_write)
    store.consolidate(study.plan)
    assert get_stored_seeds(store) == [0, 1]


def test_read_results_during_a_consolidation_returns_every_result(store, load_seeds, write_cells, monkeypatch):
    study = load_seeds(0, 1)
    write_cells(store, study)

    def consolidate_concurrently_then_read(path):
        monkeypatch.setattr(Path, "read_bytes", read_bytes)
        store.consolidate(study.plan)
        return read_bytes(path)

    read_bytes = Path.read_bytes
    monkeypatch.setattr(Path, "read_bytes", consolidate_concurrently_then_read)
    assert get_stored_seeds(store) == [0, 1]


def test_concurrent_processes_consolidate_every_result(store, load_seeds, build_result):
    process_count, seeds = 3, list(range(60))
    study = load_seeds(*seeds)
    with ProcessPoolExecutor(process_count, multiprocessing.get_context("spawn")) as pool:
        futures = [pool.submit(store.write_plan, study.plan)]
        for cell in study.cells:
            futures.append(pool.submit(store.write_result, cell.key, build_result(held_out=cell.seed / 100)))
            futures.append(pool.submit(store.consolidate, study.plan))
        for future in futures:
            future.result()
        assert all(pool.map(store.consolidate, [study.plan] * process_count))
    assert get_stored_seeds(store) == seeds
    assert len(list_names(store)) == 1


@pytest.mark.parametrize(("source", "destination"), [("a", "b"), ("b", "a")])
def test_copying_shards_of_an_extended_study_loses_nothing(load_seeds, write_cells, source, destination):
    """Shard a still has the earlier results file, while shard b has replaced it."""
    earlier_study, study = load_seeds(0), load_seeds(0, 1)
    stores = {name: ResultStore(Path(name)) for name in ("a", "b")}
    for name, cells in [("a", []), ("b", study.cells[1:])]:
        write_cells(stores[name], earlier_study)
        stores[name].consolidate(earlier_study.plan)
        write_cells(stores[name], study, cells)
        stores[name].consolidate(study.plan)
    shutil.copytree(source, destination, dirs_exist_ok=True)
    assert stores[destination].read_study()[0] == study.plan
    assert get_stored_seeds(stores[destination]) == [0, 1]


def test_read_study_rejects_two_finished_studies(store, load_seeds, write_cells):
    other_store = ResultStore(Path("other"))
    for target_store, study in [(store, load_seeds(0)), (other_store, load_seeds(1))]:
        write_cells(target_store, study)
        target_store.consolidate(study.plan)
    shutil.copytree("other", "out", dirs_exist_ok=True)
    with pytest.raises(UserError, match="2 results files"):
        store.read_study()


def test_read_results_rejects_a_results_file_truncated_at_a_line_end(store, load_seeds, write_cells):
    study = load_seeds(0, 1)
    write_cells(store, study)
    results_path = store.consolidate(study.plan)
    results_path.write_text("".join(results_path.read_text().splitlines(keepends=True)[:-5]))
    with pytest.raises(UserError, match=f"{results_path.name} is damaged"):
        store.read_results()
