"""Expand file and directory paths to the files to predict on."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from fer_kernels.inference.annotation_manifest import MANIFEST_FILENAME, AnnotationManifest
from fer_kernels.media.image import IMAGE_EXTENSIONS
from fer_kernels.media.video import VIDEO_EXTENSIONS, has_video_stream

MEDIA_EXTENSIONS = IMAGE_EXTENSIONS | VIDEO_EXTENSIONS
AMBIGUOUS_EXTENSIONS = frozenset({".ts"})  # an MPEG transport stream, or TypeScript
MARKER_FILENAME = ".fer-kernels-annotated"  # identifies a directory of annotated files from version 0.1.0

MAX_COUNTED_EXTENSIONS = 1000
MAX_REPORTED_EXTENSIONS = 8
_OTHER_EXTENSIONS = "other extensions"
_PRINTABLE_EXTENSION = re.compile(r"\.[a-z0-9_+-]{1,16}")


@dataclass(frozen=True)
class InputFile:
    """A file to predict on.

    Attributes:
        path: The caller's path without normalization, joined with the file's relative path if it was a directory.
        relative_output_path: The path of the annotated file, relative to the annotation directory.
        error: The reason that the file is unreadable, if the scan found one.
    """

    path: str
    relative_output_path: Path
    error: str | None = None


class InputScanner:
    """An iterable of `InputFile`: the paths in order, and the entries of each directory recursively by name.

    Args:
        paths: Files and directories. Duplicates are ignored.
    """

    def __init__(self, paths: Sequence[str]) -> None:
        self.paths = dict.fromkeys(paths)  # an ordered set
        self._reason_counts: Counter[str] = Counter()
        self._extension_counts: Counter[str] = Counter()
        self._visited_directories: set[str] = set()

    @property
    def skipped_counts(self) -> Counter[str]:
        """The number of directory entries that the latest iteration skipped, by reason or by file extension.

        Only the `MAX_REPORTED_EXTENSIONS` most frequent extensions have their own key.
        """
        reported_counts = Counter(dict(self._extension_counts.most_common(MAX_REPORTED_EXTENSIONS)))
        unreported_count = self._extension_counts.total() - reported_counts.total()
        return reported_counts + Counter({_OTHER_EXTENSIONS: unreported_count}) + self._reason_counts

    def __iter__(self) -> Iterator[InputFile]:
        self._reason_counts.clear()
        self._extension_counts.clear()
        self._visited_directories.clear()
        used_names: set[str] = set()
        for path in self.paths:
            basename = Path(os.path.abspath(path)).name  # noqa: PTH100 (resolve() would use a symlink's target name)
            output_name = _make_unique_name(basename, used_names)
            used_names.add(output_name.lower())
            if not Path(path).is_dir():
                yield _build_input_file(path, Path(output_name))
            elif len(self.paths) > 1:
                yield from self._scan_directory(path, Path(output_name))
            else:
                yield from self._scan_directory(path, Path())

    def _scan_directory(self, directory: str, relative_output_path: Path) -> Iterator[InputFile]:
        real_path = os.path.realpath(directory)
        if real_path in self._visited_directories:
            self._reason_counts["directories already visited"] += 1
            return
        self._visited_directories.add(real_path)
        # Paths stay strings here, because `Path` would normalize the prefix that the caller passed.
        try:
            names = sorted(os.listdir(directory))  # noqa: PTH208
        except OSError as error:
            yield InputFile(directory, relative_output_path, f"cannot list the directory: {error.strerror}")
            return
        manifest = AnnotationManifest(Path(directory)) if MANIFEST_FILENAME in names else None
        for name in names:
            path = os.path.join(directory, name)  # noqa: PTH118
            if name.startswith("."):
                self._reason_counts["hidden"] += 1
            elif Path(path).is_dir():
                if Path(path, MARKER_FILENAME).exists():
                    self._reason_counts["annotation directories"] += 1
                else:
                    yield from self._scan_directory(path, relative_output_path / name)
            elif path in self.paths:  # a file that is also listed explicitly is yielded at that position
                continue
            elif manifest is not None and manifest.is_annotated_copy(name):
                self._reason_counts["annotated copies"] += 1
            elif _is_media_file(Path(path)):
                yield _build_input_file(path, relative_output_path / name)
            else:
                self._count_skipped_file(Path(name).suffix.lower())

    def _count_skipped_file(self, extension: str) -> None:
        has_capacity = extension in self._extension_counts or len(self._extension_counts) < MAX_COUNTED_EXTENSIONS
        if not extension:
            self._reason_counts["no extension"] += 1
        elif has_capacity and _PRINTABLE_EXTENSION.fullmatch(extension):
            self._extension_counts[extension] += 1
        else:
            self._reason_counts[_OTHER_EXTENSIONS] += 1


def _is_media_file(path: Path) -> bool:
    extension = path.suffix.lower()
    if extension in AMBIGUOUS_EXTENSIONS:
        return path.is_file() and has_video_stream(path)  # opening a named pipe would block
    return extension in MEDIA_EXTENSIONS


def _make_unique_name(name: str, used_names: set[str]) -> str:
    """Add a numeric prefix to `name` if necessary. `used_names` is lowercase, for case-insensitive filesystems."""
    unique_name = name
    number = 2
    while unique_name.lower() in used_names:
        unique_name = f"{number}-{name}"
        number += 1
    return unique_name


def _build_input_file(path: str, relative_output_path: Path) -> InputFile:
    if Path(path).is_file():
        return InputFile(path, relative_output_path)
    error = "not a regular file" if Path(path).exists() else "no such file or directory"
    return InputFile(path, relative_output_path, error)
