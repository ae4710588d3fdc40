import fake_datasets
import pytest
from datamodule_inspection import count_split_samples

from fer_kernels.datamodules import RAFDBDataModule
from fer_kernels.datamodules.samples import EXPRESSIONS


@pytest.fixture(scope="module")
def official_root(tmp_path_factory):
    root = tmp_path_factory.mktemp("rafdb")
    fake_datasets.write_rafdb(root, "compound")
    return fake_datasets.write_rafdb(root, "basic")


def read_labels_and_splits(root):
    return sorted((sample.name, sample.label, sample.split) for sample in RAFDBDataModule(root).read())


def test_rafdb_aligned_only_layout_matches_official_layout(official_root, tmp_path):
    root = fake_datasets.write_rafdb(tmp_path, with_originals=False) / "basic"
    assert read_labels_and_splits(root) == read_labels_and_splits(official_root)


def test_rafdb_kaggle_layout_matches_official_layout(official_root, tmp_path):
    root = fake_datasets.write_rafdb_kaggle(tmp_path)
    assert read_labels_and_splits(root) == read_labels_and_splits(official_root)


def test_rafdb_maps_label_codes_to_expressions(official_root):
    samples = read_labels_and_splits(official_root)
    class_names = [EXPRESSIONS[label] for name, label, split in samples if split == "test" and name.startswith("test")]
    assert class_names == ["surprise", "fear", "disgust", "happy", "sad", "angry", "neutral"]


def test_rafdb_holds_out_validation_split(official_root):
    assert count_split_samples(RAFDBDataModule(official_root, images="aligned")) == [14, 7, 7]


def test_rafdb_reads_compound_labels(official_root):
    datamodule = RAFDBDataModule(official_root, labels="compound", crop="given")
    assert count_split_samples(datamodule) == [22, 11, 11]
    assert datamodule.classes[10] == "disgustedly_surprised"
