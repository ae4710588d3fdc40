"""Lightning DataModules: a base class, and one subclass per dataset."""

from fer_kernels.datamodules.augmentation import Augmentation
from fer_kernels.datamodules.base import ImageDataModule
from fer_kernels.datamodules.benchmark_datasets import (
    CIFAR10DataModule,
    DigitsDataModule,
    FashionMNISTDataModule,
    MNISTDataModule,
)
from fer_kernels.datamodules.expw import ExpWDataModule
from fer_kernels.datamodules.fer2013 import FER2013DataModule, FERPlusDataModule
from fer_kernels.datamodules.folder import FolderDataModule
from fer_kernels.datamodules.rafdb import RAFDBDataModule
from fer_kernels.datamodules.samples import Sample

__all__ = [
    "Augmentation",
    "CIFAR10DataModule",
    "DigitsDataModule",
    "ExpWDataModule",
    "FER2013DataModule",
    "FERPlusDataModule",
    "FashionMNISTDataModule",
    "FolderDataModule",
    "ImageDataModule",
    "MNISTDataModule",
    "RAFDBDataModule",
    "Sample",
]
