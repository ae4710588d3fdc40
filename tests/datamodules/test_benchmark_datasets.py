import fake_datasets
import numpy as np
from datamodule_inspection import count_split_samples

from fer_kernels.datamodules import CIFAR10DataModule, FashionMNISTDataModule, MNISTDataModule

IDX_IMAGES_HEADER_SIZE = 16


def get_image_shape(datamodule):
    image, _ = datamodule.build_dataset("test")[0]
    return image.shape


def test_mnist_reads_idx_files(tmp_path):
    datamodule = MNISTDataModule(fake_datasets.write_idx_dataset(tmp_path, "MNIST"))
    assert count_split_samples(datamodule) == [30, 10, 10]
    assert get_image_shape(datamodule) == (1, 28, 28)


def test_mnist_preserves_pixel_values(tmp_path):
    images, _ = next(iter(MNISTDataModule(fake_datasets.write_idx_dataset(tmp_path, "MNIST")).test_dataloader()))
    images_path = tmp_path / "MNIST/raw/t10k-images-idx3-ubyte"
    expected_pixels = np.fromfile(images_path, np.uint8, offset=IDX_IMAGES_HEADER_SIZE)
    assert np.array_equal((images * 255).round().flatten(), expected_pixels)


def test_fashion_mnist_accepts_dataset_directory_as_root(tmp_path):
    datamodule = FashionMNISTDataModule(fake_datasets.write_idx_dataset(tmp_path, "FashionMNIST") / "FashionMNIST")
    assert count_split_samples(datamodule) == [30, 10, 10]
    assert get_image_shape(datamodule) == (1, 28, 28)


def test_cifar10_reads_class_directories(tmp_path):
    datamodule = CIFAR10DataModule(fake_datasets.write_cifar10(tmp_path))
    assert count_split_samples(datamodule) == [20, 10, 30]
    assert get_image_shape(datamodule) == (3, 32, 32)
