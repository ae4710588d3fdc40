import os

import fake_datasets
import numpy as np
import pytest
from PIL import Image

from fer_kernels.datamodules import FolderDataModule, Sample, cache
from fer_kernels.datamodules.cropping import CropStatus
from fer_kernels.detection.crop import CropConfig
from fer_kernels.errors import UserError

SAMPLE_COUNT = 18
BYTES_PER_CROP = 100 * 100 * 3


@pytest.fixture
def root(tmp_path):
    return fake_datasets.write_class_directories(tmp_path / "faces")


@pytest.fixture
def cropped_sample_names(monkeypatch):
    """Record the sample name of each `crop_sample` call."""
    names = []
    crop_sample = cache.crop_sample

    def record_call(sample, *args):
        names.append(sample.name)
        return crop_sample(sample, *args)

    monkeypatch.setattr(cache, "crop_sample", record_call)
    return names


def build_cache(root, crop="given", **options):
    datamodule = FolderDataModule(root, crop=crop, **options)
    datamodule.prepare_data()
    return datamodule.index.cache


def test_cache_is_reused_across_split_seeds(root, cropped_sample_names):
    build_cache(root)
    list(FolderDataModule(root, crop="given", split_seed=1).train_dataloader())
    assert len(cropped_sample_names) == len(set(cropped_sample_names)) == SAMPLE_COUNT


def test_datamodule_writes_nothing_to_dataset_or_working_directory(root, tmp_path):
    expected_paths = set(tmp_path.rglob("*"))
    list(FolderDataModule(root, crop="given").train_dataloader())
    assert set(tmp_path.rglob("*")) == expected_paths


def test_cache_is_rebuilt_when_size_changes(root):
    build_cache(root)
    assert build_cache(root, size=50).load_crops().shape == (SAMPLE_COUNT, 50, 50, 3)


def test_cache_is_rebuilt_when_crop_mode_changes(root):
    assert not np.array_equal(build_cache(root).load_crops(), build_cache(root, crop="mtcnn").load_crops())


def test_cache_is_rebuilt_when_image_changes(root):
    original_crops = build_cache(root).load_crops()
    Image.new("RGB", (64, 64)).save(root / "calm/1.png")
    is_changed = (build_cache(root).load_crops() != original_crops).any(axis=(1, 2, 3))
    assert is_changed.sum() == 1


@pytest.mark.parametrize(("crop_count", "status_count"), [(11.5, 7), (7.5, SAMPLE_COUNT)])
def test_cache_resumes_interrupted_build(root, cropped_sample_names, crop_count, status_count):
    crop_cache = build_cache(root)
    expected_crops = crop_cache.load_crops().copy()
    os.truncate(crop_cache.directory / "crops.u8", int(crop_count * BYTES_PER_CROP))
    os.truncate(crop_cache.directory / "outcomes.u8", status_count)
    cropped_sample_names.clear()
    assert np.array_equal(build_cache(root).load_crops(), expected_crops)
    assert len(cropped_sample_names) == SAMPLE_COUNT - 7  # both cases leave 7 samples complete in both files


def test_cache_write_error_names_environment_variable(root, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("FER_KERNELS_CACHE", str(tmp_path / "file/cache"))
    with pytest.raises(UserError, match="set FER_KERNELS_CACHE"):
        build_cache(root)


def test_fingerprint_is_stable_within_cache_version():
    fingerprint = cache.Fingerprint(CropConfig("given", 100), channels=1)
    fingerprint.add(Sample("a", np.arange(16, dtype=np.uint8).reshape(4, 4), 0, "train", (0.0, 1.0, 2.0, 3.0)))
    assert fingerprint.hexdigest() == "e3a9a55765e31168c0ddf2c3"


def test_cache_does_not_store_pillow_limit_error_as_unreadable(root, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
        with pytest.raises(UserError, match=r"0\.png: .*MAX_IMAGE_PIXELS"):
            build_cache(root)
    assert (FolderDataModule(root, crop="given").crop_statuses == CropStatus.OK).all()
