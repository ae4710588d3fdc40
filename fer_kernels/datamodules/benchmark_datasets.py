"""Small benchmark datasets without faces: MNIST, Fashion-MNIST, CIFAR-10 and scikit-learn's digits."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from torchvision import datasets

from fer_kernels.datamodules.augmentation import Augmentation
from fer_kernels.datamodules.base import ImageDataModule
from fer_kernels.datamodules.folder import FolderDataModule
from fer_kernels.datamodules.samples import Sample
from fer_kernels.datamodules.splits import HOLDOUT_FRACTION, assign_stratified_splits
from fer_kernels.detection.crop import CropMode
from fer_kernels.errors import UserError

DIGIT_CLASSES = tuple("0123456789")
DIGITS_HOLDOUT_FRACTION = 0.15
DIGITS_MAX_PIXEL_VALUE = 16


class _TorchvisionDataModule(ImageDataModule):
    """A dataset that torchvision reads. A seeded tenth of the training images is held out for validation.

    Args:
        root: The directory in which torchvision stores the dataset.
        download: Whether to download the dataset if it is not in `root`.
        crop: The crop mode. `none` uses entire images.
        size: The width and height of an image, in pixels. The default is the dataset's native size.
        augment: The augmentation of training images, or null to disable it.
    """

    dataset_class: ClassVar[type]
    class_names: ClassVar[tuple[str, ...]]
    native_size: ClassVar[int] = 28
    channels = 1

    def __init__(
        self,
        root: str | Path = "data",
        download: bool = False,
        crop: CropMode = "none",
        size: int | None = None,
        augment: Augmentation | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(root, crop=crop, size=size or self.native_size, augment=augment, **kwargs)
        self.download = download

    @property
    def classes(self) -> Sequence[str]:
        """The class names, in label order."""
        return self.class_names

    def read(self) -> Iterator[Sample]:
        """Yield the official training samples, then the official test samples."""
        images, labels = self._load_arrays(train=True)
        splits = assign_stratified_splits(enumerate(labels), self.split_seed, val_fraction=HOLDOUT_FRACTION)
        for index, image in enumerate(images):
            yield Sample(f"train {index}", image, labels[index], splits[index])
        images, labels = self._load_arrays(train=False)
        for index, image in enumerate(images):
            yield Sample(f"test {index}", image, labels[index], "test")

    def _load_arrays(self, train: bool) -> tuple[np.ndarray, list[int]]:
        """Load the images and labels of an official split."""
        dataset_name = self.dataset_class.__name__
        # torchvision expects the parent of the dataset's own directory. Accept either.
        is_dataset_directory = self.root.name in (dataset_name, datasets.CIFAR10.base_folder)
        root = self.root.parent if is_dataset_directory else self.root
        try:
            dataset = self.dataset_class(root, train=train, download=self.download)
        except RuntimeError as error:
            if self.download:
                raise UserError(f"cannot download {dataset_name}; check the network connection") from error
            raise UserError(
                f"cannot find {dataset_name} in {self.root}; set root to the dataset directory, or set download=true",
                parameter="data.download",
            ) from error
        return np.asarray(dataset.data), np.asarray(dataset.targets).tolist()


class MNISTDataModule(_TorchvisionDataModule):
    """MNIST, from `root/MNIST/raw`."""

    dataset_class = datasets.MNIST
    class_names = DIGIT_CLASSES


class FashionMNISTDataModule(_TorchvisionDataModule):
    """Fashion-MNIST, from `root/FashionMNIST/raw`."""

    dataset_class = datasets.FashionMNIST
    class_names = tuple(datasets.FashionMNIST.classes)


class CIFAR10DataModule(_TorchvisionDataModule):
    """CIFAR-10, from `root/cifar-10-batches-py` or from `root/{train,test}/CLASS/`."""

    dataset_class = datasets.CIFAR10
    class_names = ("airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck")
    native_size = 32
    channels = 3

    def read(self) -> Iterator[Sample]:
        """Read class directories if `root/train` exists, and torchvision's batch files otherwise."""
        train_directory = self.root / "train"
        if not train_directory.is_dir():
            return super().read()
        datamodule = FolderDataModule(self.root, split_seed=self.split_seed)
        if datamodule.classes != self.class_names:
            raise UserError(
                f"{train_directory} must contain one directory per CIFAR-10 class ({', '.join(self.class_names)}), "
                f"got {', '.join(datamodule.classes)}"
            )
        return datamodule.read()


class DigitsDataModule(ImageDataModule):
    """The 1,797 8x8 digit images that are bundled with scikit-learn, split 70:15:15. No download is needed.

    Args:
        size: The width and height of an image, in pixels.
        augment: The augmentation of training images, or null to disable it.
    """

    channels = 1

    def __init__(self, size: int = 16, augment: Augmentation | None = None, **kwargs: Any) -> None:
        super().__init__(root="scikit-learn", crop="none", size=size, augment=augment, **kwargs)

    @property
    def classes(self) -> Sequence[str]:
        """The class names, in label order."""
        return DIGIT_CLASSES

    def read(self) -> Iterator[Sample]:
        """Yield the samples in scikit-learn's order."""
        from sklearn.datasets import load_digits

        digits = load_digits()
        labels = digits.target.tolist()
        splits = assign_stratified_splits(
            enumerate(labels),
            self.split_seed,
            val_fraction=DIGITS_HOLDOUT_FRACTION,
            test_fraction=DIGITS_HOLDOUT_FRACTION,
        )
        for index, image in enumerate(digits.images):
            yield Sample(f"row {index}", image / DIGITS_MAX_PIXEL_VALUE, labels[index], splits[index])
