"""The base DataModule, which caches, splits and loads the samples that a subclass reads."""

import functools
import logging
import math
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from lightning.pytorch import LightningDataModule
from torch import Tensor
from torch.utils.data import DataLoader, WeightedRandomSampler

from fer_kernels.datamodules.augmentation import Augmentation, Augmenter
from fer_kernels.datamodules.cache import CropCache, Fingerprint
from fer_kernels.datamodules.cropping import CropStatus
from fer_kernels.datamodules.dataset import CropDataset, PaddedDistributedSampler, collate_batch, is_distributed
from fer_kernels.datamodules.samples import EXPRESSIONS, IGNORE_INDEX, Sample, Split
from fer_kernels.datamodules.splits import assign_folds
from fer_kernels.detection.crop import CropConfig, CropMode
from fer_kernels.errors import UserError
from fer_kernels.parallel import MAX_DATALOADER_WORKERS, get_cpu_count

logger = logging.getLogger(__name__)

CropDataLoader = DataLoader[tuple[Tensor, Tensor]]
PAPER_AUGMENTATION = Augmentation()
# The value in `SampleIndex.splits` for a sample that the dataset's protocol excludes.
NO_SPLIT = ""


@dataclass(frozen=True)
class SampleIndex:
    """The metadata of all N samples of a dataset, in the same order as the crop cache.

    Attributes:
        names: The sample names.
        labels: int64 class indices or `IGNORE_INDEX`, shape (N,).
        splits: Split names or `NO_SPLIT`, shape (N,).
        votes: float32 soft labels of shape (N, num_classes), or None if the dataset has none.
        cache: The crop cache, which may not be built yet.
    """

    names: list[str]
    labels: np.ndarray
    splits: np.ndarray
    votes: np.ndarray | None
    cache: CropCache


class ImageDataModule(LightningDataModule, ABC):
    """Base class for image classification datasets.

    The DataLoaders yield (images, labels). Images are float32 in [0, 1], with shape (N, channels, size, size).
    A subclass implements `read`, and overrides `classes` unless its classes are the seven basic expressions.

    Args:
        root: The dataset directory. It is never written to.
        crop: `mtcnn` detects and crops the face, `given` treats images as face crops, and `none` uses entire images.
        size: The width and height of a crop, in pixels.
        batch_size: The number of samples in a batch, per process.
        augment: The augmentation of training crops, or null to disable it.
        balance: Compensate for class imbalance with class `weights` in the loss, or with weighted `sampling`.
        balance_power: The exponent of the inverse class frequency: 1 balances fully, and 0.5 uses its square root.
        num_workers: The number of DataLoader workers for augmentation. The default depends on the CPU count when
            training on a GPU, and is 0 otherwise, because CPU training needs every core.
        split_seed: The seed for splits that the dataset does not define.
        fold: The zero-based validation fold for cross-validation. If set, all splits are merged and divided into
            stratified folds, and there is no test split.
        folds: The number of cross-validation folds.

    Raises:
        UserError: If `crop`, `size`, `batch_size`, `fold` or `folds` is invalid.
    """

    channels = 3
    # The source resolution in pixels, if all images have the same low resolution. See `CropConfig.detail`.
    detail: int | None = None
    # How to obtain the dataset, for the error that is raised when it is not found.
    download_hint = "put the dataset there"

    def __init__(
        self,
        root: str | Path,
        crop: CropMode = "mtcnn",
        size: int = 100,
        batch_size: int = 64,
        augment: Augmentation | None = PAPER_AUGMENTATION,
        balance: Literal["none", "weights", "sampling"] = "none",
        balance_power: float = 1.0,
        num_workers: int | None = None,
        split_seed: int = 0,
        fold: int | None = None,
        folds: int = 5,
    ) -> None:
        super().__init__()
        if batch_size < 1:
            raise UserError(f"batch_size must be at least 1, got {batch_size}")
        if fold is not None and not (folds >= 2 and 0 <= fold < folds):
            raise UserError(f"expected folds >= 2 and 0 <= fold < folds, got folds={folds}, fold={fold}")
        self.root = Path(root).expanduser()
        self.crop = CropConfig(crop, size, detail=self.detail)
        self.batch_size = batch_size
        self.augment = augment
        self.balance = balance
        self.balance_power = balance_power
        self.num_workers = num_workers
        self.split_seed = split_seed
        self.fold = fold
        self.folds = folds

    @abstractmethod
    def read(self) -> Iterator[Sample]:
        """Iterate over all samples, in the same order on every call.

        Raises:
            UserError: If the dataset is missing or malformed.
        """

    @property
    def classes(self) -> Sequence[str]:
        """The class names, in label order."""
        return EXPRESSIONS

    @property
    def num_classes(self) -> int:
        """The number of classes."""
        return len(self.classes)

    def build_not_found_error(self, missing_item: str) -> UserError:
        """Build the error for a missing part of the dataset.

        Args:
            missing_item: A description of the file or directory that was expected under `root`.

        Returns:
            An error that names the cause and includes `download_hint`.
        """
        if self.root.exists():
            cause = f"cannot find {missing_item} in {self.root}"
        else:
            cause = f"directory {self.root} does not exist"
        return UserError(f"{cause}; {self.download_hint}, or set root to the dataset directory", parameter="root")

    @functools.cached_property
    def index(self) -> SampleIndex:
        """The metadata of all samples. The first access reads the labels, but decodes no image."""
        names: list[str] = []
        labels: list[int] = []
        splits: list[str] = []
        votes: list[tuple[float, ...] | None] = []
        fingerprint = Fingerprint(self.crop, self.channels)
        for sample in self.read():
            fingerprint.add(sample)
            names.append(sample.name)
            labels.append(sample.label)
            splits.append(sample.split or NO_SPLIT)
            votes.append(sample.votes)
        if not names:
            raise self.build_not_found_error("labeled images")
        if self.fold is not None:
            splits = self._assign_fold_splits(names, labels, splits, self.fold)
        return SampleIndex(
            names=names,
            labels=np.array(labels, np.int64),
            splits=np.array(splits),
            votes=None if votes[0] is None else np.array(votes, np.float32),
            cache=CropCache(fingerprint.hexdigest(), len(names), self.crop, self.channels),
        )

    def _assign_fold_splits(self, names: list[str], labels: list[int], splits: list[str], fold: int) -> list[str]:
        """Replace the dataset's splits with cross-validation splits, without the samples labeled `IGNORE_INDEX`."""
        included_indices = [i for i, split in enumerate(splits) if split != NO_SPLIT and labels[i] != IGNORE_INDEX]
        split_by_name = assign_folds(
            ((names[i], labels[i]) for i in included_indices), self.split_seed, fold, self.folds
        )
        fold_splits = [NO_SPLIT] * len(names)
        for i in included_indices:
            fold_splits[i] = split_by_name[names[i]]
        return fold_splits

    @functools.cached_property
    def crop_statuses(self) -> np.ndarray:
        """The `CropStatus` of each sample, as uint8 of shape (N,). The first access builds the crop cache."""
        self.index.cache.build(self.read)
        statuses = self.index.cache.read_statuses()
        unreadable_indices = np.flatnonzero((statuses == CropStatus.UNREADABLE) & (self.index.splits != NO_SPLIT))
        if len(unreadable_indices):
            logger.warning(
                "%d of %d images are missing or unreadable and are skipped, such as %s; "
                "`fer-kernels prepare` lists them.",
                len(unreadable_indices),
                len(statuses),
                self.index.names[unreadable_indices[0]],
            )
        return statuses

    def prepare_data(self) -> None:
        """Build the crop cache, unless it is complete."""
        _ = self.crop_statuses

    def get_split_indices(self, split: Split) -> np.ndarray:
        """Select the readable samples of a split.

        Args:
            split: The split name.

        Returns:
            Ascending indices into `index` and the crop cache, shape (split_size,).
        """
        return np.flatnonzero((self.index.splits == split) & (self.crop_statuses != CropStatus.UNREADABLE))

    def build_dataset(self, split: Split, augmented: bool = False) -> CropDataset:
        """Build the dataset of a split.

        Args:
            split: The split name.
            augmented: Whether to build it for training: with `augment`, and with soft labels if the dataset has them.

        Returns:
            The split's readable samples.

        Raises:
            UserError: If the split has no readable samples.
        """
        sample_indices = self.get_split_indices(split)
        if len(sample_indices) == 0:
            raise UserError(
                f"the {split} split of {self.root} has no readable images; check that the dataset is complete"
            )
        targets = self.index.labels
        if augmented and self.index.votes is not None:
            targets = self.index.votes
        augmenter = Augmenter(self.augment) if augmented and self.augment else None
        return CropDataset(self.index.cache, sample_indices, targets[sample_indices], augmenter)

    def compute_class_weights(self) -> Tensor:
        """Compute class weights proportional to `class_count ** -balance_power`.

        Returns:
            float32 weights of shape (num_classes,), scaled so that their mean over the training samples is 1.
        """
        class_counts = np.bincount(self.index.labels[self.get_split_indices("train")], minlength=self.num_classes)
        weights = np.maximum(class_counts, 1) ** -float(self.balance_power)
        return torch.tensor(weights * class_counts.sum() / (weights @ class_counts), dtype=torch.float32)

    def train_dataloader(self) -> CropDataLoader:
        """Return a shuffled and augmented DataLoader over the training split."""
        dataset = self.build_dataset("train", augmented=True)
        world_size = torch.distributed.get_world_size() if is_distributed() else 1
        samples_per_rank = math.ceil(len(dataset) / world_size)
        # Batch normalization cannot train on a final batch of one sample.
        drop_last = samples_per_rank > 1 and samples_per_rank % self.batch_size == 1
        if self.balance == "sampling":
            sample_weights = self.compute_class_weights()[self.index.labels[dataset.sample_indices]]
            sampler = WeightedRandomSampler(sample_weights.tolist(), len(dataset))
            return self._build_dataloader(dataset, sampler=sampler, drop_last=drop_last)
        return self._build_dataloader(dataset, shuffle=True, drop_last=drop_last)

    def val_dataloader(self) -> CropDataLoader:
        """Return a DataLoader over the validation split."""
        return self._build_eval_dataloader("val")

    def test_dataloader(self) -> CropDataLoader:
        """Return a DataLoader over the test split."""
        return self._build_eval_dataloader("test")

    def _build_eval_dataloader(self, split: Split) -> CropDataLoader:
        dataset = self.build_dataset(split)
        sampler = PaddedDistributedSampler(dataset) if is_distributed() else None
        return self._build_dataloader(dataset, sampler=sampler)

    def _build_dataloader(self, dataset: CropDataset, **options: Any) -> CropDataLoader:
        is_on_gpu = self.trainer is not None and self.trainer.strategy.root_device.type == "cuda"
        # Without augmentation, loading a batch is a single copy from the cache, which needs no workers.
        worker_count = 0 if dataset.augmenter is None else self._get_worker_count(is_on_gpu)
        if worker_count > 0:
            # On a GPU, starting the workers can take longer than an epoch. On a CPU, restarting them every epoch
            # makes a resumed run identical to an uninterrupted one.
            options["persistent_workers"] = is_on_gpu
            if sys.platform == "linux":
                # With Python's default start method, each worker would import torch again.
                options["multiprocessing_context"] = "fork"
        return DataLoader(
            dataset,
            self.batch_size,
            num_workers=worker_count,
            collate_fn=collate_batch,
            pin_memory=is_on_gpu,
            **options,
        )

    def _get_worker_count(self, is_on_gpu: bool) -> int:
        if self.num_workers is not None:
            return self.num_workers
        if self.trainer is not None and is_on_gpu:
            return min(MAX_DATALOADER_WORKERS, get_cpu_count() // self.trainer.num_devices)
        return 0
