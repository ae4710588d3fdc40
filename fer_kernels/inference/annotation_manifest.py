"""Record which files in a directory are annotated copies, and which run wrote each."""

import json
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from fer_kernels.inference.fingerprint import compute_digest

MANIFEST_FILENAME = ".fer-kernels-manifest"


class _ManifestRecord(NamedTuple):
    size: int
    mtime_ns: int
    digest: str
    run_id: str | None


class AnnotationManifest:
    """The append-only JSON Lines manifest of one directory. Other processes may append to it concurrently.

    A record is appended before its file is renamed into the directory, so every annotated copy has one. A file that
    was replaced or edited afterward matches no record, and belongs to the user. Not thread-safe.

    Args:
        directory: The directory. Neither it nor its manifest has to exist.
    """

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._path = directory / MANIFEST_FILENAME
        self._records_by_name: dict[str, list[_ManifestRecord]] = {}
        self._read_offset = 0

    def add_file(self, name: str, temporary_path: Path, digest: str, run_id: str | None) -> None:
        """Record that `temporary_path`, whose content has `digest`, is about to be renamed to `name`."""
        stat = temporary_path.stat()
        line = json.dumps([name, *_ManifestRecord(stat.st_size, stat.st_mtime_ns, digest, run_id)])
        with self._path.open("ab") as file:
            file.write(f"\n{line}\n".encode())  # the first newline terminates a record that a kill truncated

    def is_annotated_copy(self, name: str) -> bool:
        """Return whether any run wrote the file `name`. It is read only if its modification time has changed."""
        path = self._directory / name
        try:
            stat = path.stat()
            records = [record for record in self._get_records(name) if record.size == stat.st_size]
            return any(record.mtime_ns == stat.st_mtime_ns for record in records) or _matches_digest(path, records)
        except OSError:
            return False

    def is_written_by(self, name: str, run_id: str) -> bool:
        """Return whether the file `name` has exactly the content that the run `run_id` wrote."""
        records = [record for record in self._get_records(name) if record.run_id == run_id]
        return _matches_digest(self._directory / name, records)

    def _get_records(self, name: str) -> list[_ManifestRecord]:
        """Read the records that were appended since the previous call, and return all records of `name`."""
        with suppress(FileNotFoundError), self._path.open("rb") as file:
            file.seek(self._read_offset)
            while (line := file.readline()).endswith(b"\n"):
                self._read_offset += len(line)
                if line != b"\n":
                    self._load_record(line)
        return self._records_by_name.get(name, [])

    def _load_record(self, line: bytes) -> None:
        with suppress(TypeError, ValueError):  # a truncated record, whose file was never renamed
            name, *fields = json.loads(line)
            self._records_by_name.setdefault(name, []).append(_ManifestRecord(*fields))


def _matches_digest(path: Path, records: list[_ManifestRecord]) -> bool:
    return bool(records) and path.is_file() and compute_digest(path) in {record.digest for record in records}
