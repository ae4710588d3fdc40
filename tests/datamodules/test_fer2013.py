from collections import Counter

import fake_datasets
import numpy as np
import pytest
import torch
from datamodule_inspection import count_split_samples, read_sample_records

from fer_kernels.datamodules import FER2013DataModule, FERPlusDataModule
from fer_kernels.datamodules.cropping import CropStatus
from fer_kernels.datamodules.samples import EXPRESSIONS, IGNORE_INDEX


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return fake_datasets.write_fer2013(tmp_path_factory.mktemp("fer2013"))


@pytest.fixture(scope="module")
def fer2013(root):
    return FER2013DataModule(root)


@pytest.fixture(scope="module")
def ferplus_majority(root):
    return FERPlusDataModule(root, crop="given")


@pytest.fixture(scope="module")
def ferplus_votes(root):
    return FERPlusDataModule(root, labels="votes", crop="given")


def count_labels_by_split(datamodule):
    return Counter((sample.label, sample.split) for sample in datamodule.read())


def test_fer2013_keeps_image_without_face(fer2013):
    assert np.flatnonzero(fer2013.crop_statuses == CropStatus.FALLBACK).tolist() == [fake_datasets.FER2013_BLANK_ROW]
    assert count_split_samples(fer2013) == [21, 7, 7]


def test_fer2013_loads_grayscale_float_batches(fer2013):
    images, labels = next(iter(fer2013.test_dataloader()))
    assert (images.shape, images.dtype) == ((7, 1, 100, 100), torch.float32)
    assert labels.tolist() == list(range(7))


def test_fer2013_reads_icml_csv(fer2013, root, tmp_path):
    rows = [line.split(",") for line in (root / "fer2013.csv").read_text().splitlines()[1:]]
    lines = [f"{emotion},{usage},{pixels}" for emotion, pixels, usage in rows]
    fake_datasets.write_lines(tmp_path / "icml_face_data.csv", ["emotion, Usage, pixels", *lines])
    assert read_sample_records(FER2013DataModule(tmp_path)) == read_sample_records(fer2013)


def test_fer2013_reads_class_directories(fer2013, tmp_path):
    datamodule = FER2013DataModule(fake_datasets.write_fer2013_directories(tmp_path))
    assert count_labels_by_split(datamodule) == count_labels_by_split(fer2013)


def test_ferplus_excludes_training_rows_without_majority_class(ferplus_majority):
    assert set(range(21)) - set(ferplus_majority.get_split_indices("train")) == {1, 2, 5}


def test_ferplus_discards_single_votes(ferplus_majority):
    assert ferplus_majority.index.labels[4] == EXPRESSIONS.index("happy")
    assert ferplus_majority.index.splits[4] == "train"


def test_ferplus_keeps_contempt_in_test_split(ferplus_majority):
    assert ferplus_majority.build_dataset("test").labels.tolist() == [0, IGNORE_INDEX, 2, 3, 4, 5, 6]


def test_ferplus_soft_label_is_normalized_over_seven_classes(ferplus_votes):
    assert ferplus_votes.index.votes[1].tolist() == [0, 0, 0, 0.5, 0, 0, 0.5]


def test_ferplus_votes_mode_trains_on_soft_labels(ferplus_votes):
    _, soft_labels = next(iter(ferplus_votes.train_dataloader()))
    torch.testing.assert_close(soft_labels.sum(dim=1), torch.ones(19))


def test_ferplus_votes_mode_validates_on_majority_labels(ferplus_votes):
    _, labels = next(iter(ferplus_votes.val_dataloader()))
    assert labels.tolist() == list(range(7))


def test_real_fer2013_has_published_split_sizes(get_real_data_path):
    splits = FER2013DataModule(get_real_data_path("fer2013")).index.splits
    assert Counter(splits) == {"train": 28709, "val": 3589, "test": 3589}


def test_real_ferplus_has_published_split_sizes(get_real_data_path):
    index = FERPlusDataModule(get_real_data_path("fer2013")).index
    assert [(index.splits == split).sum() for split in ("val", "test")] == [3199, 3153]
    assert ((index.splits == "test") & (index.labels == IGNORE_INDEX)).sum() == 16
