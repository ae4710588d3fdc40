"""Cache directories and atomic file writes."""

import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs

from fer_kernels.errors import UserError

TEMPORARY_ID_LENGTH = 12


def get_cache_directory(name: str) -> Path:
    """Return the path of a cache subdirectory, without creating it.

    Args:
        name: The subdirectory's name.

    Returns:
        A path under `FER_KERNELS_CACHE` if that variable is set, and otherwise under the user's cache directory.
    """
    cache_root = os.environ.get("FER_KERNELS_CACHE") or platformdirs.user_cache_dir("fer-kernels")
    return Path(cache_root) / name


@contextmanager
def lock_cache_directory(directory: Path) -> Iterator[None]:
    """Create a cache directory and hold its lock, so that one process writes to it while the others wait.

    Args:
        directory: The cache directory.

    Raises:
        UserError: If creating the directory, locking it or the body of the `with` block raises `OSError`.
    """
    from filelock import FileLock

    try:
        directory.mkdir(parents=True, exist_ok=True)
        with FileLock(directory / "lock"):
            yield
    except OSError as error:
        raise UserError(
            f"cannot write the cache in {directory} ({error.strerror or error}); "
            "set FER_KERNELS_CACHE to a writable directory with free disk space"
        ) from error


@contextmanager
def atomic_output_path(path: Path) -> Iterator[Path]:
    """Provide a temporary path that replaces `path` if the `with` block succeeds, and is deleted otherwise.

    Args:
        path: The destination. Its parent directories are created.

    Yields:
        The path of a hidden file in the same directory, with the same extension.

    Raises:
        OSError: If writing fails. Its `filename` is the destination, not the temporary path.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{uuid.uuid4().hex[:TEMPORARY_ID_LENGTH]}.partial{path.suffix}")
    try:
        yield temporary_path
        temporary_path.replace(path)
    except OSError as error:
        if error.errno and error.filename in (None, str(temporary_path)):
            error.filename = str(path)
        raise
    finally:
        temporary_path.unlink(missing_ok=True)


def write_atomic(path: Path, content: bytes | str | Iterable[bytes], keep_mode: bool = False) -> None:
    """Write a file so that a failure or a crash leaves either its previous content or the complete new content.

    Args:
        path: The destination. Its parent directories are created.
        content: The bytes to write, an iterable of chunks, or text to encode as UTF-8.
        keep_mode: Copy the permissions of the existing file at `path`.

    Raises:
        OSError: If writing fails.
    """
    if isinstance(content, str):
        content = content.encode()
    with atomic_output_path(path) as temporary_path, temporary_path.open("wb") as file:
        if keep_mode:
            shutil.copymode(path, temporary_path)
        file.writelines([content] if isinstance(content, bytes) else content)
        file.flush()
        os.fsync(file.fileno())
