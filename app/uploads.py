"""Storage, expiry and path validation of uploaded files."""

import shutil
import tempfile
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

MAX_REMOVAL_ATTEMPTS = 20

# The value of a Gradio file component in an event with `preprocess=False`: a dictionary with the key "path".
FilePayload = Mapping[str, Any]


class UploadDirectory:
    """A new temporary directory for uploads and results, readable only by the current user.

    Attributes:
        path: The directory.
        gradio_path: The subdirectory for the files that Gradio receives and serves.
    """

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="fer-kernels-demo-"))
        self.gradio_path = self.path / "gradio"

    def remove_expired_files(self, max_age_seconds: float) -> None:
        """Remove the files and empty subdirectories that were last modified more than `max_age_seconds` ago."""
        for path in sorted(self.path.rglob("*"), reverse=True):  # children before their parents
            with suppress(OSError):  # the path is already removed, or is a directory that is not empty
                if time.time() - path.lstat().st_mtime <= max_age_seconds:
                    continue
                if path.is_dir():
                    path.rmdir()
                else:
                    path.unlink()

    def remove(self) -> None:
        """Remove the directory, with retries because a request in progress can create files during the removal."""
        for _ in range(MAX_REMOVAL_ATTEMPTS):
            shutil.rmtree(self.path, ignore_errors=True)
            if not self.path.exists():
                return


def get_uploaded_path(payload: FilePayload | None, upload_directory: Path) -> Path | None:
    """Validate and return the path of an uploaded file.

    The tabs disable Gradio's preprocessing, which can re-encode an image, so that they decode the same bytes as
    `Recognizer.predict` would. Gradio validates only the paths that a request marks as file data, so without this
    check an unmarked path could refer to any file on the server.

    Args:
        payload: The unprocessed value of a `gr.Image` or `gr.File` input.
        upload_directory: The directory where Gradio stores uploads.

    Returns:
        The path, or None if the input is empty.

    Raises:
        PermissionError: If the path is outside `upload_directory`.
    """
    if payload is None or payload.get("path") is None:
        return None
    path = Path(payload["path"])
    if not path.resolve().is_relative_to(upload_directory.resolve()):
        raise PermissionError(f"path {str(path)!r} is outside the upload directory; upload the file first")
    return path
