"""Decide which rows of an existing output a resumed run retains."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from fer_kernels.inference.formatters import CsvFormatter, JsonlFormatter
from fer_kernels.inference.inputs import InputFile
from fer_kernels.inference.resume_state import InputRecord

MAX_MULTILINE_RECORD_SIZE = 2**16  # only a path spans lines, so a longer record has an unbalanced quote


@dataclass(slots=True)
class StoredInput:
    """The rows of one input in the output.

    Attributes:
        path_cell: The value of their `path` column.
        byte_ranges: Their start and end offsets. There are several ranges only if the user has reordered the rows.
        ok_count: The number of `ok` rows.
        no_face_count: The number of `no_face` rows.
        error_count: The number of `error` rows.
        record: The input's record in the state file, or None if it was interrupted before the record was written.
    """

    path_cell: str
    byte_ranges: list[tuple[int, int]]
    ok_count: int = 0
    no_face_count: int = 0
    error_count: int = 0
    record: InputRecord | None = None

    @property
    def is_complete(self) -> bool:
        """Whether all rows of the input were written."""
        return (
            self.record is not None and self.record.row_count == self.ok_count + self.no_face_count + self.error_count
        )

    def add_row(self, status: str, start_offset: int, end_offset: int) -> None:
        """Count a row, and extend `byte_ranges` to it."""
        self.ok_count += status == "ok"
        self.no_face_count += status == "no_face"
        self.error_count += status == "error"
        if self.byte_ranges and self.byte_ranges[-1][1] == start_offset:
            start_offset = self.byte_ranges.pop()[0]
        self.byte_ranges.append((start_offset, end_offset))


def index_output(path: Path, formatter: CsvFormatter | JsonlFormatter) -> dict[str, StoredInput]:
    """Group the rows of an output by `path` cell, in file order. A truncated last row is ignored.

    Raises:
        ValueError: The file does not have the format of `formatter`. This can also be a `KeyError` or `TypeError`.
    """
    stored_inputs: dict[str, StoredInput] = {}
    with path.open("rb") as file:
        if not formatter.header.startswith(file.read(len(formatter.header))):
            raise ValueError("header mismatch")
        offset = len(formatter.header)
        record = b""
        while (line := file.readline()).endswith(b"\n"):
            record += line
            if (row := formatter.parse_record(record)) is not None:
                if (path_cell := row["path"]) not in stored_inputs:
                    stored_inputs[path_cell] = StoredInput(path_cell, [])
                stored_inputs[path_cell].add_row(row["status"], offset, offset + len(record))
                offset += len(record)
                record = b""
            elif len(record) > MAX_MULTILINE_RECORD_SIZE:
                raise ValueError("unbalanced quote")
    return stored_inputs


class ResumePlan:
    """Compares the current inputs with the stored rows. Pass every input to `add_input`, then call `finalize`.

    Memory is proportional to the number of inputs, not of rows.

    Args:
        stored_inputs: The result of `index_output`.
        records: The records of the state file.
        formatter: The output's formatter.

    Attributes:
        retained_inputs: The inputs whose rows are retained, by `path` cell and in file order.
    """

    def __init__(
        self,
        stored_inputs: dict[str, StoredInput],
        records: Iterable[InputRecord],
        formatter: CsvFormatter | JsonlFormatter,
    ) -> None:
        self.retained_inputs = stored_inputs
        self._escape_cell = formatter.escape_cell
        self._sort_keys: dict[str, int] = {}
        self._stored_order = list(stored_inputs)
        self._input_count = 0
        self._missing_path_cells = set(stored_inputs)
        for record in records:
            path_cell = self._escape_cell(record.path)
            if record.fingerprint is None:  # the only row says that the path was missing or unreadable
                self._discard_rows(path_cell)
            elif stored_input := stored_inputs.get(path_cell):
                stored_input.record = record

    def add_input(self, input_file: InputFile) -> None:
        """Discard the rows of an input that has changed, has failed or is incomplete."""
        path_cell = self._escape_cell(input_file.path)
        stored_input = self.retained_inputs.get(path_cell)
        self._input_count += 1
        self._sort_keys[stored_input.path_cell if stored_input else path_cell] = 2 * self._input_count
        if stored_input is None or input_file.error:
            return
        self._missing_path_cells.discard(path_cell)
        record = stored_input.record
        if not (
            stored_input.is_complete
            and stored_input.error_count == 0
            and record is not None
            and record.path == input_file.path  # two paths can have the same CSV cell
            and record.fingerprint is not None
            and record.fingerprint.matches_file(input_file.path)
        ):
            self._discard_rows(path_cell)

    def finalize(self) -> None:
        """Order each missing input after the input that preceded it in the output."""
        previous_sort_key = 0
        for path_cell in self._stored_order:
            previous_sort_key = self._sort_keys.setdefault(path_cell, previous_sort_key | 1)

    def is_retained(self, input_path: str) -> bool:
        """Return whether the rows of `input_path` are retained."""
        return self._escape_cell(input_path) in self.retained_inputs

    def get_sort_key(self, stored_input: StoredInput) -> int:
        """Return a key that sorts rows in input order. An input that was created after the scan is last."""
        return self._sort_keys.get(stored_input.path_cell, 2 * self._input_count + 2)

    def iter_missing_inputs(self) -> Iterator[StoredInput]:
        """Yield the inputs that have rows but no longer exist."""
        return (stored for cell, stored in self.retained_inputs.items() if cell in self._missing_path_cells)

    def count_statuses(self) -> Counter[str]:
        """Return the number of retained rows of each status."""
        stored_inputs = self.retained_inputs.values()
        return Counter(
            ok=sum(stored.ok_count for stored in stored_inputs),
            no_face=sum(stored.no_face_count for stored in stored_inputs),
            error=sum(stored.error_count for stored in stored_inputs),
        )

    def _discard_rows(self, path_cell: str) -> None:
        self.retained_inputs.pop(path_cell, None)
