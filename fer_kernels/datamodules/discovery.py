"""Locate a dataset's files in a directory tree."""

from collections.abc import Iterator
from pathlib import Path

from fer_kernels.media.image import IMAGE_EXTENSIONS

MAX_SEARCH_DEPTH = 4
# A directory with more entries is assumed to hold images, so its entries with an extension are not searched.
MAX_SEARCH_ENTRIES = 200
IGNORED_NAME_PREFIXES = (".", "__MACOSX")  # hidden files and archive metadata


def _list_visible_entries(directory: Path) -> list[Path]:
    return sorted(path for path in directory.iterdir() if not path.name.startswith(IGNORED_NAME_PREFIXES))


def list_subdirectories(directory: Path) -> list[Path]:
    """Return the sorted subdirectories of `directory`, except hidden ones and archive metadata."""
    return [path for path in _list_visible_entries(directory) if path.is_dir()]


def find_by_name(root: Path, *names: str) -> Iterator[Path]:
    """Search breadth-first for files and directories by case-insensitive name.

    Args:
        root: The path to search, down to `MAX_SEARCH_DEPTH` levels. It can itself match, and need not exist.
        *names: The lowercase names to match.

    Yields:
        The matching paths, shallowest first.
    """
    if root.name.lower() in names and root.exists():
        yield root
    directories = [root] if root.is_dir() else []
    for _ in range(MAX_SEARCH_DEPTH):
        listings = [_list_visible_entries(directory) for directory in directories]
        for entries in listings:
            yield from (path for path in entries if path.name.lower() in names)
        directories = [path for entries in listings for path in _select_directories_to_search(entries)]


def _select_directories_to_search(entries: list[Path]) -> list[Path]:
    if len(entries) > MAX_SEARCH_ENTRIES:
        entries = [path for path in entries if not path.suffix]  # avoids one stat call per image
    return [path for path in entries if path.is_dir()]


def iter_image_files(directory: Path) -> Iterator[Path]:
    """Iterate recursively over the image files in a directory.

    Args:
        directory: The directory to scan. Symlinks are followed, except those that form a cycle.

    Returns:
        An iterator over the paths with an image extension, in sorted order.
    """
    return _walk_image_files(directory, ancestors=frozenset())


def _walk_image_files(directory: Path, ancestors: frozenset[Path]) -> Iterator[Path]:
    resolved_directory = directory.resolve()
    if resolved_directory in ancestors:
        return
    for path in _list_visible_entries(directory):
        if path.suffix.lower() in IMAGE_EXTENSIONS:
            yield path
        elif path.is_dir():
            yield from _walk_image_files(path, ancestors | {resolved_directory})


def index_images_by_name(directory: Path) -> dict[str, Path]:
    """Map lowercase file names to the images under `directory`, for case-insensitive lookup from a label file."""
    return {path.name.lower(): path for path in iter_image_files(directory)}
