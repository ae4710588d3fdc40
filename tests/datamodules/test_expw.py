from collections import Counter

import fake_datasets
import pytest
from datamodule_inspection import count_split_samples

from fer_kernels.cli.log import log_to_stderr
from fer_kernels.datamodules import ExpWDataModule
from fer_kernels.datamodules.cropping import CropStatus

VALID_FACE_COUNT = 2 * fake_datasets.EXPW_IMAGE_COUNT
DUPLICATE_LINE = "happy_boss_0.jpg 0 26 24 76 78 22.9 0"
MISSING_IMAGE_LINE = "missing.jpg 0 1 1 9 9 5 0"
OUT_OF_BOUNDS_BOX_LINE = "happy_boss_1.jpg 2 150 -40 60 260 3 4"


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return fake_datasets.write_expw(tmp_path_factory.mktemp("expw"))


@pytest.fixture(scope="module")
def defective_root(tmp_path_factory):
    """A dataset whose label file ends with one line for each known defect of the real ExpW."""
    root = fake_datasets.write_expw(tmp_path_factory.mktemp("defective_expw"))
    with (root / "label/label.lst").open("a") as file:
        file.write(f"{DUPLICATE_LINE}\n{MISSING_IMAGE_LINE}\n{OUT_OF_BOUNDS_BOX_LINE}\n")
    return root


def read_annotations(root):
    return [(sample.name, sample.label, sample.split, sample.box) for sample in ExpWDataModule(root).read()]


@pytest.mark.parametrize(
    ("label_file", "image_directory"), [("data/label/label.lst", "data/image/origin"), ("label.lst", "origin/origin")]
)
def test_expw_reads_alternative_layouts(root, tmp_path, label_file, image_directory):
    assert read_annotations(fake_datasets.write_expw(tmp_path, label_file, image_directory)) == read_annotations(root)


def test_expw_splits_by_image(root):
    image_splits = {(sample.name, sample.split) for sample in ExpWDataModule(root).read()}
    assert Counter(split for _, split in image_splits) == {"train": 10, "val": 1, "test": 1}


def test_expw_drops_duplicate_line(defective_root):
    added_samples = list(ExpWDataModule(defective_root).read())[VALID_FACE_COUNT:]
    assert [sample.name for sample in added_samples] == ["missing.jpg", "happy_boss_1.jpg"]


def test_expw_skips_missing_image_and_keeps_out_of_bounds_box(defective_root):
    datamodule = ExpWDataModule(defective_root)
    assert datamodule.crop_statuses[VALID_FACE_COUNT:].tolist() == [CropStatus.UNREADABLE, CropStatus.FALLBACK]
    assert sum(count_split_samples(datamodule)) == VALID_FACE_COUNT + 1


def test_expw_logs_missing_image_count(defective_root, capsys):
    with log_to_stderr():
        ExpWDataModule(defective_root).prepare_data()
    assert "1 of 26 images are missing or unreadable" in capsys.readouterr().err
