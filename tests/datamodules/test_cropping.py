import fake_datasets
import numpy as np
import pytest
from synthetic_images import ASTRONAUT, HOPPER

from fer_kernels.datamodules import ExpWDataModule, FolderDataModule, RAFDBDataModule
from fer_kernels.datamodules.cropping import CropStatus
from fer_kernels.media.pyramid import ImagePyramid


def identify_portraits(datamodule):
    """Return the index of the most similar reference portrait for each cached crop."""
    portraits = [np.asarray(fake_datasets.make_face_image(index, 100), float) for index in (0, 1)]
    crops = datamodule.index.cache.load_crops()
    return [int(np.argmin([np.abs(crop - portrait).mean() for portrait in portraits])) for crop in crops]


@pytest.mark.parametrize("crop", ["mtcnn", "given"])
def test_expw_crops_each_labeled_box(tmp_path, crop):
    datamodule = ExpWDataModule(fake_datasets.write_expw(tmp_path), crop=crop)
    assert set(datamodule.crop_statuses) == {CropStatus.OK}
    assert identify_portraits(datamodule) == [0, 1] * fake_datasets.EXPW_IMAGE_COUNT


@pytest.mark.parametrize("crop", ["mtcnn", "given"])
def test_rafdb_crops_labeled_box_instead_of_largest_face(tmp_path, crop):
    datamodule = RAFDBDataModule(fake_datasets.write_rafdb(tmp_path), images="original", crop=crop)
    assert set(datamodule.crop_statuses) == {CropStatus.OK}
    assert set(identify_portraits(datamodule)) == {0}


def test_training_crop_equals_prediction_crop(tmp_path, recognizer, monkeypatch):
    paths = [
        fake_datasets.save_image(ASTRONAUT, tmp_path / "a/1.png"),
        fake_datasets.save_image(HOPPER, tmp_path / "b/1.png"),
    ]
    monkeypatch.setattr(FolderDataModule, "detail", 48)  # the resolution of the bundled model's training images
    datamodule = FolderDataModule(tmp_path)
    datamodule.prepare_data()
    for path, training_crop in zip(paths, datamodule.index.cache.load_crops(), strict=True):
        assert np.array_equal(recognizer.detect_and_crop(ImagePyramid(path))[0].crop, training_crop)
