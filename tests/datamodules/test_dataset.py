import itertools
import pickle

import fake_datasets
import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

from fer_kernels.datamodules import Augmentation, FolderDataModule
from fer_kernels.datamodules.augmentation import Augmenter


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """An imbalanced dataset whose images all have the same pixels, so that only augmentation distinguishes them."""
    root = tmp_path_factory.mktemp("imbalanced")
    for index in range(30):
        class_name = "common" if index < 25 else "rare"
        path = fake_datasets.save_image(fake_datasets.make_face_image(0), root / class_name / f"{index}.png")
        path.write_bytes(path.read_bytes() + bytes(index))  # trailing bytes prevent grouping as identical files
    return root


@pytest.fixture(scope="module", params=[0, 2], ids="num_workers={}".format)
def images_of_two_runs(root, request):
    """The images of three training epochs, loaded twice with the same seed."""
    datamodule = FolderDataModule(root, crop="given", batch_size=4, num_workers=request.param)
    return [load_training_images(datamodule, epoch_count=3) for _ in range(2)]


def load_training_images(datamodule, epoch_count):
    torch.manual_seed(0)
    dataloader = datamodule.train_dataloader()
    return torch.cat([images for _ in range(epoch_count) for images, _ in dataloader])


def load_first_image(dataset):
    torch.manual_seed(0)
    image, _ = dataset[0]
    return image


def test_augmentation_differs_across_workers_and_epochs(images_of_two_runs):
    images = images_of_two_runs[0]
    assert len(images.unique(dim=0)) == len(images) > 60


def test_augmentation_is_reproducible_from_torch_seed(images_of_two_runs):
    assert torch.equal(*images_of_two_runs)


@pytest.mark.parametrize(("rank", "expected_equal"), [(0, True), (1, False)])
def test_augmentation_depends_on_rank(root, rank, expected_equal):
    dataset = FolderDataModule(root, crop="given").build_dataset("train", augmented=True)
    dataset_copy = pickle.loads(pickle.dumps(dataset))
    dataset_copy.rank = rank
    assert torch.equal(load_first_image(dataset), load_first_image(dataset_copy)) == expected_equal


def test_augmentations_are_sampled_independently():
    crops = np.full((400, 8, 8, 1), 100, np.uint8)
    crops[:, :, 0] = 0  # a black left column reveals a flip
    augmenter = Augmenter(Augmentation(rotate=0, shear=0, zoom=0, flip=True, gamma=0.5))
    augmented_crops = augmenter(crops, seed=[0])
    is_flipped = augmented_crops[:, 0, 0, 0] > 0
    is_gamma_corrected = augmented_crops[:, 0, 4, 0] != 100
    for flipped, gamma_corrected in itertools.product([False, True], repeat=2):
        assert 70 < np.count_nonzero((is_flipped == flipped) & (is_gamma_corrected == gamma_corrected)) < 130


def test_validation_dataset_is_not_augmented(root):
    images, _ = FolderDataModule(root, crop="given").build_dataset("val").load_batch([0, 1, 2])
    assert len(images.unique(dim=0)) == 1


def test_dataset_supports_default_collate_function(root):
    dataset = FolderDataModule(root, crop="given").build_dataset("val")
    images, labels = next(iter(DataLoader(dataset, batch_size=3)))
    assert images.shape == (3, 3, 100, 100)
    assert labels.tolist() == [0, 0, 1]


def test_class_weights_equalize_total_weight_per_class(root):
    datamodule = FolderDataModule(root, crop="given")
    class_counts = np.bincount(datamodule.build_dataset("train").labels)
    total_weights = datamodule.compute_class_weights().numpy() * class_counts
    np.testing.assert_allclose(total_weights, class_counts.sum() / 2, rtol=1e-6)


def test_weighted_sampling_balances_classes(root):
    datamodule = FolderDataModule(root, crop="given", balance="sampling", augment=None)
    torch.manual_seed(0)
    sampled_labels = torch.cat([labels for _ in range(20) for _, labels in datamodule.train_dataloader()])
    assert 0.4 < sampled_labels.float().mean() < 0.6
