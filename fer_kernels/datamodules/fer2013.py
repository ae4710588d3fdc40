"""The FER2013 dataset, and FER+, which relabels its images with crowdsourced votes."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from fer_kernels.datamodules.base import ImageDataModule
from fer_kernels.datamodules.discovery import find_by_name, iter_image_files, list_subdirectories
from fer_kernels.datamodules.label_files import parse_int, quote_field, read_table
from fer_kernels.datamodules.samples import EXPRESSIONS, IGNORE_INDEX, EncodedPixels, Sample, Split
from fer_kernels.errors import UserError

IMAGE_SIZE = 48
SPLITS_BY_USAGE: dict[str, Split] = {"training": "train", "publictest": "val", "privatetest": "test"}
# FER+'s vote columns. The first seven are in the order of `EXPRESSIONS`, and "nf" means "not a face".
VOTE_COLUMNS = (
    "anger",
    "disgust",
    "fear",
    "happiness",
    "sadness",
    "surprise",
    "neutral",
    "contempt",
    "unknown",
    "nf",
)
CONTEMPT_INDEX = VOTE_COLUMNS.index("contempt")
VALID_VOTE_COUNTS = range(100)
# The weight in a soft label of a class with one vote, which is as likely an annotation error as a real ambiguity.
SINGLE_VOTE_WEIGHT = 0.5


class FER2013DataModule(ImageDataModule):
    """FER2013, from `fer2013.csv`, `icml_face_data.csv` or Kaggle's class directories.

    PublicTest is the validation split, and PrivateTest is the test split.

    Args:
        root: The dataset directory, or its CSV file.
    """

    channels = 1
    detail = IMAGE_SIZE
    download_hint = (
        "download FER2013 from https://www.kaggle.com/c/challenges-in-representation-learning-facial-expression-"
        "recognition-challenge and put fer2013.csv there"
    )

    def __init__(self, root: str | Path = "data/fer2013", **kwargs: Any) -> None:
        super().__init__(root, **kwargs)

    def read(self) -> Iterator[Sample]:
        """Read the CSV file if there is one, and the class directories otherwise."""
        if csv_path := self._find_csv():
            return _read_csv(csv_path)
        for train_directory in filter(Path.is_dir, find_by_name(self.root, "train")):
            if any(path.name.lower() == "happy" for path in list_subdirectories(train_directory)):
                return _read_class_directories(train_directory.parent)
        raise self.build_not_found_error("fer2013.csv")

    def _find_csv(self) -> Path | None:
        if self.root.is_file():
            return self.root
        return next(filter(Path.is_file, find_by_name(self.root, "fer2013.csv", "icml_face_data.csv")), None)


class FERPlusDataModule(FER2013DataModule):
    """FER+, from FER2013's CSV file and FER+'s `fer2013new.csv`.

    The validation and test splits follow FER+'s majority protocol. Their contempt samples have the label -100
    (`IGNORE_INDEX`), and count as misclassified.

    Args:
        root: The dataset directory, or FER2013's CSV file.
        labels: The training targets. `majority` uses the majority label. `votes` uses the vote distribution as a soft
            label, for each image that has more than half of its votes in the seven classes.
    """

    download_hint = f"{FER2013DataModule.download_hint}, with fer2013new.csv from https://github.com/microsoft/FERPlus"

    def __init__(
        self, root: str | Path = "data/fer2013", labels: Literal["majority", "votes"] = "majority", **kwargs: Any
    ) -> None:
        super().__init__(root, **kwargs)
        self.uses_soft_labels = labels == "votes"

    def read(self) -> Iterator[Sample]:
        """Yield FER2013's samples with FER+'s labels. The two files are joined by row index."""
        csv_path = self._find_csv()
        if csv_path is None:
            raise self.build_not_found_error("fer2013.csv (FER+ needs its row order, which class directories lack)")
        votes_path = self._find_votes_csv(csv_path)
        mismatch_message = f"the rows of {votes_path} do not match those of {csv_path}; download both files again"
        vote_rows = read_table(votes_path, ("usage", *VOTE_COLUMNS))
        for sample, vote_row in itertools.zip_longest(_read_csv(csv_path), vote_rows):
            if sample is None or vote_row is None:
                raise UserError(mismatch_message)
            location, (usage, *fields) = vote_row
            if _parse_usage(usage, location) != sample.split:
                raise UserError(mismatch_message)
            vote_counts = [parse_int(field, location, "vote count", VALID_VOTE_COUNTS) for field in fields]
            yield self._relabel_sample(sample, vote_counts)

    def _find_votes_csv(self, csv_path: Path) -> Path:
        for directory in (self.root, csv_path.parent):
            if votes_path := next(find_by_name(directory, "fer2013new.csv"), None):
                return votes_path
        raise self.build_not_found_error("fer2013new.csv")

    def _relabel_sample(self, sample: Sample, vote_counts: list[int]) -> Sample:
        soft_label = _compute_soft_label(vote_counts) if self.uses_soft_labels else None
        if soft_label is not None and sample.split == "train":
            label = soft_label.index(max(soft_label))
            is_included = 2 * sum(vote_counts[:CONTEMPT_INDEX]) > sum(vote_counts)
        else:
            label, is_included = _find_majority_label(vote_counts)
            if label == CONTEMPT_INDEX:
                label = IGNORE_INDEX
                is_included = is_included and sample.split != "train"
        return replace(sample, label=label, split=sample.split if is_included else None, votes=soft_label)


def _parse_usage(usage: str, location: str) -> Split:
    split = SPLITS_BY_USAGE.get(usage.lower())
    if split is None:
        raise UserError(f"{location}: usage must be Training, PublicTest or PrivateTest, got {quote_field(usage)}")
    return split


def _read_csv(path: Path) -> Iterator[Sample]:
    rows = read_table(path, ("emotion", "pixels", "usage"))
    for row_index, (location, (emotion, pixels, usage)) in enumerate(rows):
        label = parse_int(emotion, location, "emotion", range(len(EXPRESSIONS)))
        source = EncodedPixels(pixels, IMAGE_SIZE, location)
        yield Sample(f"row {row_index}", source, label, _parse_usage(usage, location))


def _read_class_directories(root: Path) -> Iterator[Sample]:
    """Read the layout `{train,test}/CLASS/USAGE_N.jpg`, in which the file name determines the split."""
    split_directories = [path for path in list_subdirectories(root) if path.name.lower() in ("train", "test")]
    for split_directory in split_directories:
        for class_directory in list_subdirectories(split_directory):
            class_name = class_directory.name.lower()
            if class_name not in EXPRESSIONS:
                raise UserError(
                    f"{class_directory} is not a FER2013 class ({', '.join(EXPRESSIONS)}); remove it from the dataset"
                )
            for path in iter_image_files(class_directory):
                split = _parse_usage(path.name.partition("_")[0], f"{path} (file name prefix)")
                yield Sample(path.relative_to(root).as_posix(), path, EXPRESSIONS.index(class_name), split)


def _find_majority_label(vote_counts: list[int]) -> tuple[int, bool]:
    """Discard single votes, and return the most voted of the eight emotions and whether it has a strict majority."""
    filtered_counts = [count if count > 1 else 0 for count in vote_counts]
    emotion_counts = filtered_counts[: CONTEMPT_INDEX + 1]
    max_count = max(emotion_counts)
    return emotion_counts.index(max_count), 2 * max_count > sum(filtered_counts)


def _compute_soft_label(vote_counts: list[int]) -> tuple[float, ...]:
    """Return the vote distribution over the seven classes, or zeros if none of them has a vote."""
    weights = [SINGLE_VOTE_WEIGHT if count == 1 else count for count in vote_counts[:CONTEMPT_INDEX]]
    total_weight = sum(weights) or 1
    return tuple(weight / total_weight for weight in weights)
