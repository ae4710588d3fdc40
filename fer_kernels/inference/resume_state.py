"""The hidden `.NAME.resume` file, which records how an output was produced.

It is a JSON Lines file: a header, then one `InputRecord` per input. Records contain no byte offsets, so they stay
valid when the output is rewritten.
"""

import json
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from fer_kernels.errors import UserError
from fer_kernels.files import write_atomic
from fer_kernels.inference.fingerprint import Fingerprint

FORMAT_VERSION = 2  # the file of release 0.1.0 contains only the settings, and no version


class InputRecord(NamedTuple):
    """An input that was processed. Its rows are complete if the output contains `row_count` of them.

    Attributes:
        path: The input's path.
        fingerprint: The file before it was decoded, or None if it was missing or unreadable.
        row_count: The number of its rows.
    """

    path: str
    fingerprint: Fingerprint | None
    row_count: int

    def encode(self) -> bytes:
        """Return the record's line in the state file."""
        return json.dumps(self).encode() + b"\n"


class ResumeState:
    """Reads and writes the state file of an output.

    Args:
        output_path: The output as the caller named it. The state file is next to its real path.

    Attributes:
        path: The state file.
    """

    def __init__(self, output_path: Path) -> None:
        real_path = output_path.resolve()
        self.path = real_path.with_name(f".{real_path.name}.resume")
        self._output_path = output_path

    def read_header(self) -> tuple[str, dict[str, Any]]:
        """Return the run ID and the settings.

        Raises:
            UserError: The file is missing or corrupt, or has another format version.
        """
        try:
            with self.path.open("rb") as file:
                header = dict(json.loads(file.readline()))
            if header.get("format_version") == FORMAT_VERSION:
                return header["run_id"], dict(header["settings"])
            if "format_version" in header:
                reason = "a newer version of fer-kernels wrote it; upgrade fer-kernels, or overwrite it"
            elif "model" in header:
                reason = (
                    "fer-kernels 0.1.0 wrote it, and did not record which inputs are unchanged; "
                    "finish it with 0.1.0, choose another output, or overwrite it"
                )
            else:
                raise ValueError("unknown header")
        except (KeyError, OSError, TypeError, ValueError) as error:
            raise self._build_corruption_error() from error
        raise self.build_error(reason)

    def iter_records(self) -> Iterator[InputRecord]:
        """Yield the records, and ignore a truncated last one.

        Raises:
            UserError: A record is corrupt.
        """
        with self.path.open("rb") as file:
            file.readline()
            try:
                while (line := file.readline()).endswith(b"\n"):
                    path, fingerprint, row_count = json.loads(line)
                    yield InputRecord(path, fingerprint and Fingerprint(*fingerprint), row_count)
            except (TypeError, ValueError) as error:
                raise self._build_corruption_error() from error

    def replace_content(self, run_id: str, settings: dict[str, Any], records: Iterable[InputRecord]) -> None:
        """Write the entire file atomically."""
        header = json.dumps({"format_version": FORMAT_VERSION, "run_id": run_id, "settings": settings})
        write_atomic(self.path, chain([header.encode() + b"\n"], map(InputRecord.encode, records)))

    def build_error(self, reason: str) -> UserError:
        """Return the error for an output that cannot be resumed."""
        return UserError(f"cannot resume {self._output_path}: {reason}", parameter="overwrite")

    def _build_corruption_error(self) -> UserError:
        return self.build_error(f"its state file {self.path.name} is missing or corrupt; overwrite the output instead")
