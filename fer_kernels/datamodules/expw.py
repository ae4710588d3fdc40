"""The ExpW dataset, in which an image can contain several labeled faces."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from fer_kernels.datamodules.base import ImageDataModule
from fer_kernels.datamodules.discovery import find_by_name, index_images_by_name
from fer_kernels.datamodules.label_files import parse_float, parse_int, read_image_list
from fer_kernels.datamodules.samples import EXPRESSIONS, Box, Sample
from fer_kernels.datamodules.splits import HOLDOUT_FRACTION, assign_stratified_splits

# After the image name, a line of label.lst has: face ID, top, left, right, bottom, box confidence, label.
VALUES_PER_LINE = 7


class _Annotation(NamedTuple):
    image_name: str
    box: Box
    label: int


class ExpWDataModule(ImageDataModule):
    """ExpW. It has no official split, so its images are split 80:10:10 by `split_seed`. Duplicate rows are dropped.

    Args:
        root: The dataset directory.
    """

    download_hint = (
        "download ExpW from https://mmlab.ie.cuhk.edu.hk/projects/socialrelation/ and put label/label.lst and the "
        "extracted image/origin there"
    )

    def __init__(self, root: str | Path = "data/expw", **kwargs: Any) -> None:
        super().__init__(root, **kwargs)

    def read(self) -> Iterator[Sample]:
        """Yield one sample per labeled face, named after its image."""
        label_path = next(find_by_name(self.root, "label.lst"), None)
        if label_path is None:
            raise self.build_not_found_error("label.lst")
        image_directory = next(filter(Path.is_dir, find_by_name(self.root, "origin")), None)
        if image_directory is None:
            raise self.build_not_found_error("the directory origin")
        image_paths = index_images_by_name(image_directory)
        unique_annotations = list(dict.fromkeys(_read_annotations(label_path)))
        # All images form one stratum, so that correcting a label cannot move an image to another split.
        splits = assign_stratified_splits(
            ((annotation.image_name, 0) for annotation in unique_annotations),
            self.split_seed,
            val_fraction=HOLDOUT_FRACTION,
            test_fraction=HOLDOUT_FRACTION,
        )
        for image_name, box, label in unique_annotations:
            image_path = image_paths.get(image_name, image_directory / image_name)
            yield Sample(image_name, image_path, label, splits[image_name], box)


def _read_annotations(label_path: Path) -> Iterator[_Annotation]:
    for location, image_name, values in read_image_list(label_path, VALUES_PER_LINE):
        _face_id, *coordinates, _confidence, label_text = values
        top, left, right, bottom = (parse_float(text, location, "box coordinate") for text in coordinates)
        label = parse_int(label_text, location, "label", range(len(EXPRESSIONS)))
        yield _Annotation(image_name.lower(), (left, top, right, bottom), label)
