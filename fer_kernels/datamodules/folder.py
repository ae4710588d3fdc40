"""A custom dataset with one directory per class."""

import functools
import hashlib
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from fer_kernels.datamodules.base import ImageDataModule
from fer_kernels.datamodules.discovery import iter_image_files, list_subdirectories
from fer_kernels.datamodules.samples import EXPRESSIONS, Sample, Split
from fer_kernels.datamodules.splits import HOLDOUT_FRACTION, assign_stratified_splits
from fer_kernels.errors import UserError

SPLITS_BY_DIRECTORY_NAME: dict[str, Split] = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "test": "test",
    "testing": "test",
}
MIN_CLASS_COUNT = 2
FILE_DIGEST_SIZE_BYTES = 16


class FolderDataModule(ImageDataModule):
    """Images in `root/CLASS/`, or in `root/train/CLASS/` with optional `val` and `test` directories.

    Without split directories, each class is split 80:10:10 by `split_seed`. Without `val`, a tenth of `train` is held
    out for validation. A seeded split assigns identical files to the same split.

    Args:
        root: The dataset directory.
    """

    download_hint = "create one subdirectory of images per class there"

    def __init__(self, root: str | Path = "data/folder", **kwargs: Any) -> None:
        super().__init__(root, **kwargs)

    @property
    def classes(self) -> Sequence[str]:
        """The class directory names, sorted. The seven basic expressions keep their standard order."""
        return self._class_names

    def read(self) -> Iterator[Sample]:
        """Yield one sample per image file, named by its path relative to `root`."""
        image_files = list(self._iter_image_files())
        seeded_splits: dict[Path, Split] = {}
        if "val" not in self._split_directories.values():
            labels_by_path = {path: label for path, label, split in image_files if split != "test"}
            seeded_splits = self._assign_seeded_splits(labels_by_path)
        for path, label, split in image_files:
            yield Sample(self._get_sample_name(path), path, label, seeded_splits.get(path, split))

    @functools.cached_property
    def _split_directories(self) -> dict[Path, Split | None]:
        """The directories that contain class directories, and their splits. An unsplit dataset is `{root: None}`."""
        if not self.root.is_dir():
            raise self.build_not_found_error("class directories")
        splits = {path: SPLITS_BY_DIRECTORY_NAME.get(path.name.lower()) for path in list_subdirectories(self.root)}
        has_train_directory = any(split == "train" and list_subdirectories(path) for path, split in splits.items())
        if not has_train_directory:
            return {self.root: None}
        for path, split in splits.items():
            if split is None and _contains_images(path):
                raise UserError(f"{path} contains images but is not named train, val or test; rename or remove it")
        return {path: split for path, split in splits.items() if split is not None}

    @functools.cached_property
    def _class_names(self) -> tuple[str, ...]:
        names_by_directory = {directory: _list_class_names(directory) for directory in self._split_directories}
        train_names: set[str] = set()
        for directory, split in self._split_directories.items():
            if split in ("train", None):
                train_names |= names_by_directory[directory]
        if len(train_names) < MIN_CLASS_COUNT:
            raise self.build_not_found_error(f"at least {MIN_CLASS_COUNT} class directories")
        for directory, names in names_by_directory.items():
            if unknown_names := names - train_names:
                raise UserError(
                    f"{directory / min(unknown_names)} matches no class in the training directory; rename or remove it"
                )
        if train_names == set(EXPRESSIONS):
            return EXPRESSIONS
        return tuple(sorted(train_names))

    def _iter_image_files(self) -> Iterator[tuple[Path, int, Split | None]]:
        """Yield the path and label of each image, and the split of its directory."""
        for split_directory, split in self._split_directories.items():
            for label, class_name in enumerate(self.classes):
                class_directory = split_directory / class_name
                if class_directory.is_dir():
                    yield from ((path, label, split) for path in iter_image_files(class_directory))

    def _get_sample_name(self, path: Path) -> str:
        return path.relative_to(self.root).as_posix()

    def _assign_seeded_splits(self, labels_by_path: dict[Path, int]) -> dict[Path, Split]:
        group_names = self._group_identical_files(list(labels_by_path))
        is_unsplit_dataset = None in self._split_directories.values()
        splits_by_group = assign_stratified_splits(
            ((group_names[path], label) for path, label in labels_by_path.items()),
            self.split_seed,
            val_fraction=HOLDOUT_FRACTION,
            test_fraction=HOLDOUT_FRACTION if is_unsplit_dataset else 0,
        )
        return {path: splits_by_group[group_name] for path, group_name in group_names.items()}

    def _group_identical_files(self, paths: list[Path]) -> dict[Path, str]:
        """Map each path to the sample name of the first file with the same content."""
        file_sizes = {path: path.stat().st_size if path.is_file() else 0 for path in paths}
        size_counts = Counter(file_sizes.values())
        names_by_digest: dict[bytes, str] = {}
        group_names = {}
        for path, file_size in file_sizes.items():
            name = self._get_sample_name(path)
            # A file with a unique size has no duplicate, so it is not read.
            if file_size > 0 and size_counts[file_size] > 1 and (digest := _hash_file(path)):
                name = names_by_digest.setdefault(digest, name)
            group_names[path] = name
        return group_names


def _contains_images(directory: Path) -> bool:
    return any(iter_image_files(directory))


def _list_class_names(directory: Path) -> set[str]:
    return {path.name for path in list_subdirectories(directory) if _contains_images(path)}


def _hash_file(path: Path) -> bytes | None:
    """Return the digest of a file's content, or None if it is unreadable, which the crop cache reports later."""
    try:
        return hashlib.blake2b(path.read_bytes(), digest_size=FILE_DIGEST_SIZE_BYTES).digest()
    except OSError:
        return None
