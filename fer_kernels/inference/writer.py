"""Write prediction rows to a file that an interrupted run can resume.

These invariants hold after a kill at any point:

- The output and its state file are each either appended to or replaced atomically.
- An input's record is appended before its last rows, so its rows are complete exactly if their number matches.
- Outdated rows are removed before their records, and both before any new row is appended.
"""

import csv
import uuid
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from itertools import chain, pairwise
from pathlib import Path
from typing import Any, BinaryIO, Self

from fer_kernels.errors import UserError
from fer_kernels.files import write_atomic
from fer_kernels.inference.batch import InputResult
from fer_kernels.inference.formatters import CsvFormatter, JsonlFormatter, Row, build_error_row
from fer_kernels.inference.resume_plan import ResumePlan, StoredInput, index_output
from fer_kernels.inference.resume_state import InputRecord, ResumeState

FORMATTERS: dict[str, type[CsvFormatter | JsonlFormatter]] = {".csv": CsvFormatter, ".jsonl": JsonlFormatter}
COPY_CHUNK_SIZE = 2**20
INCOMPLETE_INPUT_MESSAGE = "the rows of this file are incomplete, and it no longer exists"


class ResumableWriter:
    """Appends rows to a CSV or JSON Lines file without buffering. As a context manager, it locks the output.

    Inside the `with` block, call `prepare`, pass the inputs to `plan` if there is one, and call `start`. Then call
    `write_result` for each input whose rows are not retained, and `finish`. Nothing is modified before `start`.

    Args:
        path: The output file. Its extension selects the format. Symbolic links are followed.
        classes: The class names, which determine the probability columns.
        settings: The JSON-serializable values that the rows depend on. They must be equal when the output is resumed.

    Attributes:
        run_id: Identifies the annotated files of this output. It changes only if the output is deleted.
        plan: The rows to retain if an existing output is resumed, and otherwise None.
        retained_status_counts: The number of rows of each status after `start`.
        missing_input_count: The number of inputs that no longer exist, and whose rows `start` retained.

    Raises:
        UserError: The extension is not `.csv` or `.jsonl`, or another process has locked the output.
    """

    def __init__(self, path: Path, classes: Sequence[str], settings: dict[str, Any]) -> None:
        if path.suffix.lower() not in FORMATTERS:
            raise UserError(f"the output path must end in .csv or .jsonl, got {path}", parameter="output")
        if path.exists() and not path.is_file():
            raise UserError(f"{path} is not a regular file; choose another path", parameter="output")
        self.path = path
        self.run_id = uuid.uuid4().hex
        self.plan: ResumePlan | None = None
        self.retained_status_counts: Counter[str] = Counter()
        self.missing_input_count = 0
        self._real_path = path.resolve()
        self._settings = settings
        self._state = ResumeState(path)
        self._formatter = FORMATTERS[path.suffix.lower()](classes)
        self._lock_stack = ExitStack()
        self._file_stack = ExitStack()
        self._output_file: BinaryIO
        self._state_file: BinaryIO

    def __enter__(self) -> Self:
        from filelock import FileLock, Timeout

        lock_path = self._real_path.with_name(f".{self._real_path.name}.lock")
        try:
            self._lock_stack.enter_context(FileLock(lock_path, blocking=False))
        except Timeout as error:
            raise UserError(
                f"another run is writing {self.path}; wait until it exits, or choose another path", parameter="output"
            ) from error
        return self

    def __exit__(self, *_exception_info: object) -> None:
        with self._lock_stack:
            self._file_stack.close()

    def prepare(self, resume: bool, overwrite: bool) -> None:
        """Read the state of the output, if it exists.

        Raises:
            UserError: The output exists, and both arguments are False or it cannot be resumed.
        """
        if not self.path.exists():
            return
        if resume:
            self.run_id, stored_settings = self._state.read_header()
            self._validate_settings(stored_settings)
            self.plan = ResumePlan(self._index_output(), self._state.iter_records(), self._formatter)
        elif overwrite:
            with suppress(UserError):  # with the same ID, resuming this run can replace the old annotated files
                self.run_id, _ = self._state.read_header()
        else:
            raise UserError(f"{self.path} already exists; resume or overwrite it", parameter="overwrite")

    def start(self) -> None:
        """Remove the rows that are not retained, and open the output for appending."""
        if self.plan is None:
            # Delete the old rows first, so that a crash cannot leave them paired with the new settings.
            self._real_path.unlink(missing_ok=True)
            self._state.replace_content(self.run_id, self._settings, [])
            write_atomic(self._real_path, self._formatter.header)
            self._open_files()
            return
        self.plan.finalize()
        retained_inputs = self.plan.retained_inputs.values()
        self._rewrite_output(retained_inputs)
        records = (stored.record for stored in retained_inputs if stored.record is not None)
        self._state.replace_content(self.run_id, self._settings, records)
        self._open_files()
        self.retained_status_counts = self.plan.count_statuses()
        for stored in self.plan.iter_missing_inputs():
            self.missing_input_count += 1
            if not stored.is_complete and stored.error_count == 0:
                self._write_rows([build_error_row(stored.path_cell, INCOMPLETE_INPUT_MESSAGE)])
                self.retained_status_counts["error"] += 1

    def write_result(self, result: InputResult) -> None:
        """Append the rows of one input as they are produced.

        Raises:
            UserError: The write failed, for example because the disk is full.
        """
        row_count = 0
        last_rows: list[Row] = []
        for rows in result.row_groups:
            self._write_rows(last_rows)
            last_rows = rows
            row_count += len(rows)
        self._append(self._state_file, InputRecord(result.path, result.fingerprint, row_count).encode())
        self._write_rows(last_rows)

    def finish(self) -> None:
        """Close the output, and restore the input order of its rows if it was resumed."""
        self._file_stack.close()
        if self.plan is not None:
            self.plan.retained_inputs.clear()  # releases memory for the new index
            self._rewrite_output(sorted(self._index_output().values(), key=self.plan.get_sort_key))

    def _validate_settings(self, stored_settings: dict[str, Any]) -> None:
        changed_names = [name for name, value in self._settings.items() if stored_settings.get(name) != value]
        if changed_names:
            raise self._state.build_error(
                f"it was written with different settings ({', '.join(changed_names)}); "
                "use the original values, or overwrite it"
            )

    def _index_output(self) -> dict[str, StoredInput]:
        try:
            return index_output(self._real_path, self._formatter)
        except (csv.Error, KeyError, TypeError, ValueError) as error:
            raise self._state.build_error("it was modified after it was written; overwrite it instead") from error

    def _rewrite_output(self, stored_inputs: Iterable[StoredInput]) -> None:
        """Make the output contain exactly the rows of `stored_inputs`, in that order."""
        header = self._formatter.header
        byte_ranges = [(0, len(header)), *chain.from_iterable(stored.byte_ranges for stored in stored_inputs)]
        is_prefix = all(end == start for (_, end), (start, _) in pairwise(byte_ranges))
        if is_prefix and len(byte_ranges) > 1:  # truncating needs no free disk space
            with self._real_path.open("r+b") as file:
                file.truncate(byte_ranges[-1][1])
        else:
            write_atomic(self._real_path, chain([header], self._read_ranges(byte_ranges[1:])), keep_mode=True)

    def _read_ranges(self, byte_ranges: Iterable[tuple[int, int]]) -> Iterator[bytes]:
        with self._real_path.open("rb") as file:
            for start, end in byte_ranges:
                file.seek(start)
                for offset in range(start, end, COPY_CHUNK_SIZE):
                    yield file.read(min(COPY_CHUNK_SIZE, end - offset))

    def _open_files(self) -> None:
        self._output_file = self._file_stack.enter_context(self._real_path.open("ab", buffering=0))
        self._state_file = self._file_stack.enter_context(self._state.path.open("ab", buffering=0))

    def _write_rows(self, rows: Sequence[Row]) -> None:
        self._append(self._output_file, b"".join(map(self._formatter.format_row, rows)))

    def _append(self, file: BinaryIO, data: bytes) -> None:
        try:
            while data:  # an unbuffered write can be partial
                written_size = file.write(data)
                data = data[written_size:]
        except OSError as error:
            raise UserError(
                f"cannot write {self.path} ({error.strerror}); free disk space, then resume", parameter="resume"
            ) from error
