import fake_datasets
import pytest
from datamodule_inspection import count_split_samples

from fer_kernels.datamodules import FolderDataModule


@pytest.mark.parametrize(
    ("split_names", "expected_counts"),
    [([""], [12, 3, 3]), (["Train", "test"], [15, 3, 18]), (["train", "valid"], [18, 18, 0])],
)
def test_folder_split_sizes_depend_on_split_directories(tmp_path, split_names, expected_counts):
    datamodule = FolderDataModule(
        fake_datasets.write_class_directories(tmp_path, split_names=split_names), crop="given"
    )
    assert count_split_samples(datamodule) == expected_counts


@pytest.mark.parametrize("split_names", [[""], ["Train", "test"], ["train", "valid"]])
def test_folder_classes_are_sorted_by_name(tmp_path, split_names):
    root = fake_datasets.write_class_directories(tmp_path, split_names=split_names, images_per_class=1)
    assert FolderDataModule(root).classes == ("=grin <b>", "calm", "wink")


@pytest.mark.parametrize("split_names", [["Train", "test"], ["train", "valid"]])
def test_folder_test_split_equals_test_directory(tmp_path, split_names):
    for sample in FolderDataModule(fake_datasets.write_class_directories(tmp_path, split_names=split_names)).read():
        assert sample.name.startswith("test/") == (sample.split == "test")


def test_folder_ignores_hidden_files(tmp_path):
    fake_datasets.write_class_directories(tmp_path, images_per_class=1)
    (tmp_path / "calm/._1.png").write_text("archive metadata")
    names = {sample.name for sample in FolderDataModule(tmp_path).read()}
    assert names == {"calm/1.png", "=grin <b>/2.png", "wink/3.png"}


@pytest.mark.parametrize("seed", range(5))
def test_folder_assigns_identical_files_to_same_split(tmp_path, seed):
    for path in list(fake_datasets.write_class_directories(tmp_path).rglob("*.png")):
        path.with_stem(f"{path.stem} copy").write_bytes(path.read_bytes())
    splits = {sample.name: sample.split for sample in FolderDataModule(tmp_path, split_seed=seed).read()}
    for name, split in splits.items():
        assert split == splits[name.replace(" copy", "")]
