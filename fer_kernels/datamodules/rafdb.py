"""The RAF-DB dataset, in its official layout or Kaggle's."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from fer_kernels.datamodules.base import ImageDataModule
from fer_kernels.datamodules.discovery import find_by_name, index_images_by_name, iter_image_files, list_subdirectories
from fer_kernels.datamodules.label_files import parse_float, parse_int, read_image_list, split_values
from fer_kernels.datamodules.samples import EXPRESSIONS, Box, Sample, Split
from fer_kernels.datamodules.splits import HOLDOUT_FRACTION, assign_stratified_splits
from fer_kernels.errors import UserError

# Both tuples are in the order of RAF-DB's label codes, which start at 1.
BASIC_CLASSES = ("surprise", "fear", "disgust", "happy", "sad", "angry", "neutral")
COMPOUND_CLASSES = (
    "happily_surprised",
    "happily_disgusted",
    "sadly_fearful",
    "sadly_angry",
    "sadly_surprised",
    "sadly_disgusted",
    "fearfully_angry",
    "fearfully_surprised",
    "angrily_surprised",
    "angrily_disgusted",
    "disgustedly_surprised",
)
SPLITS_BY_PREFIX: dict[str, Split] = {"train": "train", "test": "test"}
# The official download has the misspelled name.
LABEL_FILE_NAMES = ("list_patition_label.txt", "list_partition_label.txt")


class RAFDBDataModule(ImageDataModule):
    """RAF-DB. It has no validation split, so a seeded tenth of its training images is held out.

    Args:
        root: The dataset directory.
        labels: The seven `basic` expressions, or the eleven `compound` ones.
        images: The `original` images or the `aligned` faces. `auto` prefers the originals, except with `crop: given`.
    """

    download_hint = (
        "request RAF-DB at http://www.whdeng.cn/RAF/model1.html and extract it there, including the nested ZIP files"
    )

    def __init__(
        self,
        root: str | Path = "data/rafdb",
        labels: Literal["basic", "compound"] = "basic",
        images: Literal["auto", "original", "aligned"] = "auto",
        **kwargs: Any,
    ) -> None:
        super().__init__(root, **kwargs)
        self.labels = labels
        self.images = images

    @property
    def classes(self) -> Sequence[str]:
        """The class names, in label order."""
        return EXPRESSIONS if self.labels == "basic" else COMPOUND_CLASSES

    def read(self) -> Iterator[Sample]:
        """Read the official layout if its label file exists, and Kaggle's layout otherwise."""
        if label_path := self._find_label_file():
            samples = list(self._read_official_layout(label_path))
        else:
            samples = list(self._read_kaggle_layout())
        seeded_splits = assign_stratified_splits(
            ((sample.name, sample.label) for sample in samples if sample.split == "train"),
            self.split_seed,
            val_fraction=HOLDOUT_FRACTION,
        )
        return (replace(sample, split=seeded_splits.get(sample.name, sample.split)) for sample in samples)

    def _find_label_file(self) -> Path | None:
        """Find the label file, skipping the identically named one of the other label set."""
        other_label_set = "compound" if self.labels == "basic" else "basic"
        for path in find_by_name(self.root, *LABEL_FILE_NAMES):
            if path.absolute().parent.parent.name.lower() != other_label_set:
                return path
        return None

    def _parse_label(self, label_code: str, location: str) -> int:
        """Convert a RAF-DB label code to an index into `classes`."""
        class_names = BASIC_CLASSES if self.labels == "basic" else COMPOUND_CLASSES
        code = parse_int(label_code, location, f"{self.labels} label", range(1, len(class_names) + 1))
        return self.classes.index(class_names[code - 1])

    def _find_images(self, subset_directory: Path) -> tuple[str, Path, dict[str, Path]]:
        """Return the first available image variant, its directory, and its image paths by lowercase file name."""
        variants: list[str]
        if self.images != "auto":
            variants = [self.images]
        elif self.crop.mode == "given":
            variants = ["aligned", "original"]
        else:
            variants = ["original", "aligned"]
        for variant in variants:
            for image_directory in find_by_name(subset_directory, variant):
                if image_paths := index_images_by_name(image_directory):
                    return variant, image_directory, image_paths
        expected_directories = " or ".join(f"Image/{variant}" for variant in variants)
        raise self.build_not_found_error(f"images under {expected_directories}")

    def _read_official_layout(self, label_path: Path) -> Iterator[Sample]:
        subset_directory = label_path.parent
        if subset_directory.name.lower() == "emolabel":
            subset_directory = subset_directory.parent
        variant, image_directory, image_paths = self._find_images(subset_directory)
        # The boxes are in the coordinates of the original images.
        box_paths = _index_box_files(subset_directory) if variant == "original" else {}
        file_suffix = "_aligned.jpg" if variant == "aligned" else ".jpg"
        for location, image_name, (label_code,) in read_image_list(label_path, value_count=1):
            image_id = _get_image_id(Path(image_name))
            split = SPLITS_BY_PREFIX.get(image_id.partition("_")[0])
            if split is None:
                raise UserError(f"{location}: image name must start with train_ or test_, got {image_name!r}")
            label = self._parse_label(label_code, location)
            sample_name = f"{image_id}.jpg"
            file_name = f"{image_id}{file_suffix}"
            image_path = image_paths.get(file_name) or image_paths.get(sample_name) or image_directory / file_name
            box_path = box_paths.get(f"{image_id}_boundingbox.txt")
            yield Sample(sample_name, image_path, label, split, _read_box(box_path) if box_path else None)

    def _read_kaggle_layout(self) -> Iterator[Sample]:
        """Read the layout `{train,test}/LABEL_CODE/`, which has only aligned faces with basic labels."""
        train_directory = next((path for path in find_by_name(self.root, "train") if (path / "1").is_dir()), None)
        if train_directory is None or self.images == "original" or self.labels == "compound":
            raise self.build_not_found_error(f"{self.labels}/EmoLabel/{LABEL_FILE_NAMES[0]}")
        for split_directory in list_subdirectories(train_directory.parent):
            split = SPLITS_BY_PREFIX.get(split_directory.name.lower())
            if split is None:
                continue
            for class_directory in list_subdirectories(split_directory):
                label = self._parse_label(class_directory.name, str(class_directory))
                for path in iter_image_files(class_directory):
                    yield Sample(f"{_get_image_id(path)}.jpg", path, label, split)


def _get_image_id(path: Path) -> str:
    """Return the identifier that an original image and its aligned face share, such as `train_00001`."""
    return path.stem.lower().removesuffix("_aligned")


def _index_box_files(subset_directory: Path) -> dict[str, Path]:
    """Map lowercase file names to the bounding box files."""
    box_directories = find_by_name(subset_directory, "boundingbox")
    return {path.name.lower(): path for directory in box_directories for path in directory.glob("*.txt")}


def _read_box(path: Path) -> Box:
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    coordinates = [parse_float(value, str(path), "box coordinate") for value in split_values(text)]
    if len(coordinates) != 4:
        raise UserError(f"{path}: expected 4 numbers (x1 y1 x2 y2), got {len(coordinates)}; fix or delete the file")
    x1, y1, x2, y2 = coordinates
    return x1, y1, x2, y2
