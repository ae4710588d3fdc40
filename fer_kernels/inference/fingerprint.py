"""Detect whether the content of a file has changed."""

import hashlib
import os
from pathlib import Path
from typing import NamedTuple, Self

# Hashing a larger input would delay its first row, so it counts as changed whenever its timestamps change.
MAX_HASHED_INPUT_SIZE = 256 * 2**20
DIGEST_LENGTH = 32


def compute_digest(path: Path) -> str:
    """Return the first `DIGEST_LENGTH` hexadecimal digits of a file's SHA-256 digest."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:DIGEST_LENGTH]


class Fingerprint(NamedTuple):
    """The version of an input file. `ctime_ns` detects a replacement that preserves the size and `mtime_ns`."""

    size: int
    mtime_ns: int
    ctime_ns: int
    digest: str | None

    @classmethod
    def from_file(cls, path: Path) -> Self | None:
        """Return the fingerprint of a regular file, or None if it is unreadable."""
        try:
            stat = path.stat()
            digest = compute_digest(path) if stat.st_size <= MAX_HASHED_INPUT_SIZE else None
        except OSError:
            return None
        return cls(stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, digest)

    def matches_file(self, path: str) -> bool:
        """Return whether a regular file has the same content. It is read only if its timestamps differ."""
        try:
            stat = os.stat(path)  # noqa: PTH116 (constructing a Path takes longer than the system call)
            if stat.st_size != self.size:
                return False
            if (stat.st_mtime_ns, stat.st_ctime_ns) == (self.mtime_ns, self.ctime_ns):
                return True
            return self.digest is not None and compute_digest(Path(path)) == self.digest
        except OSError:
            return False
