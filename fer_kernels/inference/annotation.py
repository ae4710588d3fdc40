"""The output directory for annotated images and videos."""

import errno
import functools
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fer_kernels.errors import UserError
from fer_kernels.files import atomic_output_path
from fer_kernels.inference.annotation_manifest import AnnotationManifest
from fer_kernels.inference.fingerprint import compute_digest
from fer_kernels.inference.inputs import InputFile

# The formats in which annotated files are written. An input in any other format is converted to the first.
IMAGE_OUTPUT_EXTENSIONS = (".jpg", ".jpeg", ".png")
VIDEO_OUTPUT_EXTENSIONS = (".mp4",)


class AnnotationDirectory:
    """Maps inputs to the paths of their annotated files, and prevents unintended overwrites. It is thread-safe.

    Args:
        path: The output directory. It does not have to exist.
        overwrite: Whether any existing file can be replaced. An input is never replaced.
        run_id: The `ResumableWriter.run_id` of the output, if there is one. Without `overwrite`, only unmodified
            files that were written with this ID can be replaced.

    Raises:
        UserError: `path` exists and is not a directory.
    """

    def __init__(self, path: Path, overwrite: bool, run_id: str | None = None) -> None:
        if os.path.lexists(path) and not path.is_dir():
            raise UserError(f"{path} is not a directory; choose another path", parameter="annotate")
        self.path = path
        self.overwrite = overwrite
        self.run_id = run_id
        self._real_path = Path(os.path.realpath(path))
        self._get_manifest = functools.cache(AnnotationManifest)
        self._manifest_lock = threading.Lock()

    def get_output_path(self, input_file: InputFile, is_video: bool) -> Path:
        """Return the path of an input's annotated file. An extension is appended if the format changes."""
        extensions = VIDEO_OUTPUT_EXTENSIONS if is_video else IMAGE_OUTPUT_EXTENSIONS
        output_path = self.path / input_file.relative_output_path
        if output_path.suffix.lower() in extensions:
            return output_path
        filename = output_path.name + extensions[0]
        while Path(input_file.path).with_name(filename).exists():  # a sibling input's output has that name
            filename += extensions[0]
        return output_path.with_name(filename)

    def validate_input(self, input_file: InputFile) -> None:
        """Check that an input's annotated file can be written safely.

        Raises:
            UserError: The input is inside this directory, or its annotated file exists and cannot be replaced.
        """
        if input_file.error:
            return
        real_input_path = Path(os.path.realpath(input_file.path))
        output_paths = (self.get_output_path(input_file, is_video) for is_video in (False, True))
        existing_paths = list(filter(os.path.lexists, output_paths))
        # A subdirectory can be a symbolic link to the input's directory.
        if real_input_path.is_relative_to(self._real_path) or real_input_path in map(Path.resolve, existing_paths):
            raise UserError(
                f"annotation directory {self.path} contains the input {input_file.path}; "
                "move that file, or choose a directory without inputs",
                parameter="annotate",
            )
        for output_path in existing_paths:
            if not self._can_replace(output_path):
                raise UserError(
                    f"{output_path} already exists and was not written by this run; "
                    "move it, choose another annotation directory, or overwrite it",
                    parameter="overwrite",
                )

    def create(self) -> None:
        """Create the directory."""
        self.path.mkdir(parents=True, exist_ok=True)

    @contextmanager
    def stage_output(self, input_file: InputFile, is_video: bool) -> Iterator[Path]:
        """Provide a temporary path that becomes the input's annotated file if the `with` block succeeds.

        Raises:
            FileExistsError: A file that cannot be replaced was created at the destination after `validate_input`.
            OSError: Writing failed.
        """
        output_path = self.get_output_path(input_file, is_video)
        with atomic_output_path(output_path) as temporary_path:
            yield temporary_path
            digest = compute_digest(temporary_path)
            if os.path.lexists(output_path) and not self._can_replace(output_path):
                raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), str(output_path))
            with self._manifest_lock:
                AnnotationManifest(output_path.parent).add_file(output_path.name, temporary_path, digest, self.run_id)

    def _can_replace(self, path: Path) -> bool:
        if self.overwrite or self.run_id is None:
            return self.overwrite
        with self._manifest_lock:
            return self._get_manifest(path.parent).is_written_by(path.name, self.run_id)
