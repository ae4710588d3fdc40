"""Read and write a study's output directory.

A study in progress has `study.json` (the plan), `cells/KEY.json` (one file per completed cell) and `unfinished/KEY/`
(checkpoints). This is also the complete layout of format version 1. Once every cell has a result, consolidation
replaces these files with a single `results-DIGEST.json`.

DIGEST identifies the set of cell keys in the file. Two files with the same name therefore hold the same cells, so
neither a concurrent writer nor a copy of another directory can overwrite a result with a file that lacks it. No lock is
needed, which matters on the network file systems that shards share.
"""

import hashlib
import json
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from fer_kernels.errors import UserError
from fer_kernels.files import write_atomic
from fer_kernels.study.schema import CellResult, ResultsFile, StudyPlan, format_validation_error
from fer_kernels.study.spec import KEY_LENGTH

FORMAT_VERSION = 2
DIGEST_LENGTH = 12  # hexadecimal digits
# These patterns exclude the temporary files of interrupted writes, and any file that the user added.
CELL_FILE_PATTERN = f"cells/{'[0-9a-f]' * KEY_LENGTH}.json"
RESULTS_FILE_PATTERN = f"results-{'[0-9a-f]' * DIGEST_LENGTH}.json"


@dataclass(frozen=True)
class _Snapshot:
    """The parsed cell files and results files of a directory, by path."""

    cell_files: dict[Path, CellResult]
    results_files: dict[Path, ResultsFile]

    def merge_results(self) -> dict[str, CellResult]:
        results: dict[str, CellResult] = {}
        for results_file in self.results_files.values():
            results |= {entry.key: entry.result for entry in results_file.unused}
            results |= {cell.key: cell.result for cell in results_file.cells}
        return results | {path.stem: result for path, result in self.cell_files.items()}


@dataclass(frozen=True)
class ResultStore:
    """A study's output directory, which several processes may use concurrently.

    Every method that reads raises `UserError` if a file is damaged or has a newer format version.
    """

    directory: Path

    @property
    def plan_path(self) -> Path:
        """The plan of a study in progress."""
        return self.directory / "study.json"

    def get_work_directory(self, key: str) -> Path:
        """Return the directory for the checkpoints of an unfinished cell."""
        return self.directory / "unfinished" / key

    def write_plan(self, plan: StudyPlan) -> None:
        """Write the plan. It is identical for every shard, so copying one shard over another preserves it."""
        _write_model(self.plan_path, plan)

    def write_result(self, key: str, result: CellResult) -> None:
        """Write the result of the cell with this key, atomically."""
        _write_model(self.directory / "cells" / f"{key}.json", result)

    def read_results(self) -> dict[str, CellResult]:
        """Return every stored result by cell key, including those that the current plan does not use."""
        return self._read_snapshot().merge_results()

    def read_study(self) -> tuple[StudyPlan, dict[str, CellResult]]:
        """Return the plan and every stored result by cell key.

        Raises:
            UserError: If the directory contains no study, or several finished ones.
        """
        plan = None
        with suppress(FileNotFoundError, NotADirectoryError):
            plan = _read_model(self.plan_path, StudyPlan)
        snapshot = self._read_snapshot()
        if plan is None:
            if not snapshot.results_files:
                raise UserError(f"{self.directory} contains no study; expected the output directory of a study run")
            if len(snapshot.results_files) > 1:
                raise UserError(
                    f"{self.directory} contains {len(snapshot.results_files)} results files; "
                    "run the study to report on again in this directory, which merges them"
                )
            (plan,) = snapshot.results_files.values()
        return plan, snapshot.merge_results()

    def consolidate(self, plan: StudyPlan) -> Path | None:
        """Merge the plan and all stored results into one results file, if every cell of `plan` has a result.

        A file is deleted only after the results file that contains its results is in place, so an interruption at any
        point loses nothing.

        Args:
            plan: The plan to store with the results.

        Returns:
            The path of the results file, or None if the study is incomplete and nothing was changed.
        """
        snapshot = self._read_snapshot()
        results = snapshot.merge_results()
        if any(cell.key not in results for cell in plan.cells):
            return None
        digest = hashlib.sha256(" ".join(sorted(results)).encode()).hexdigest()[:DIGEST_LENGTH]
        results_path = self.directory / f"results-{digest}.json"
        write_atomic(results_path, _format_results_file(plan, results))

        # The plan is deleted last, because it selects the study to report while there are several results files.
        for path in [*snapshot.cell_files, *snapshot.results_files, self.plan_path]:
            if path != results_path:
                path.unlink(missing_ok=True)
        for key in results:
            shutil.rmtree(self.get_work_directory(key), ignore_errors=True)
        for name in ("cells", "unfinished"):
            with suppress(OSError):  # absent, or contains other files
                (self.directory / name).rmdir()
        return results_path

    def _read_snapshot(self) -> _Snapshot:
        """Read cell files before results files, since a concurrent consolidation moves results in that direction."""
        while True:
            try:
                cell_files = self._read_matching_files(CELL_FILE_PATTERN, CellResult)
                return _Snapshot(cell_files, self._read_matching_files(RESULTS_FILE_PATTERN, ResultsFile))
            except FileNotFoundError:  # another process consolidated the file after it was listed
                continue

    def _read_matching_files[T: BaseModel](self, pattern: str, model_type: type[T]) -> dict[Path, T]:
        # `exists` excludes broken symbolic links, which would make `_read_snapshot` retry forever.
        paths = [path for path in sorted(self.directory.glob(pattern)) if path.exists()]
        return {path: _read_model(path, model_type) for path in paths}


def _format_results_file(plan: StudyPlan, results: dict[str, CellResult]) -> str:
    """Serialize a `ResultsFile` as JSON with one cell per line, so that a diff shows which cells changed."""

    def format_entries(entries: list[dict[str, Any]]) -> str:
        lines = (
            json.dumps(entry | {"result": results[entry["key"]].model_dump(exclude_unset=True)}) for entry in entries
        )
        return "[" + ",".join(f"\n    {line}" for line in lines) + "\n  ]"

    header = {"format_version": FORMAT_VERSION, **plan.model_dump(exclude={"cells"})}
    unused_keys = sorted(results.keys() - {cell.key for cell in plan.cells})
    fields = {name: json.dumps(value) for name, value in header.items()}
    fields["cells"] = format_entries([cell.model_dump() for cell in plan.cells])
    fields["unused"] = format_entries([{"key": key} for key in unused_keys])
    return "{\n" + ",\n".join(f'  "{name}": {value}' for name, value in fields.items()) + "\n}\n"


def _write_model(path: Path, model: BaseModel) -> None:
    write_atomic(path, json.dumps({"format_version": FORMAT_VERSION, **model.model_dump(exclude_unset=True)}) + "\n")


def _read_model[T: BaseModel](path: Path, model_type: type[T]) -> T:
    try:
        content = json.loads(path.read_bytes())
    except ValueError as error:
        raise _build_damaged_file_error(path, f"invalid JSON: {error}") from error
    version = content.pop("format_version", None) if isinstance(content, dict) else None
    if not isinstance(version, int):
        raise _build_damaged_file_error(path, "expected an integer for the key 'format_version'")
    if version > FORMAT_VERSION:
        raise UserError(
            f"{path} has format_version={version}, but the latest supported is {FORMAT_VERSION}; upgrade fer-kernels"
        )
    try:
        return model_type.model_validate(content, context=path)
    except ValidationError as error:
        raise _build_damaged_file_error(path, format_validation_error(error)) from error


def _build_damaged_file_error(path: Path, cause: str) -> UserError:
    return UserError(f"{path} is damaged ({cause}); restore it, or delete it and run the study again")
