"""The PyTorch dataset over cached crops, with its collate function and distributed sampler."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset, DistributedSampler

from fer_kernels.datamodules.augmentation import Augmenter
from fer_kernels.datamodules.cache import CropCache
from fer_kernels.datamodules.samples import MAX_PIXEL_VALUE

# The index and the label of a padding sample, which equalizes the sample count across ranks. Metrics exclude it.
PADDING_INDEX = -1
AUGMENTATION_SEED_LIMIT = 2**62


class CropDataset(Dataset[tuple[Tensor, Tensor]]):
    """A dataset of (image, label) pairs. An image is float32 in [0, 1], with shape (C, H, W).

    Args:
        cache: A built crop cache.
        sample_indices: The cache index of each of the dataset's N samples, shape (N,).
        labels: Class indices of shape (N,), or soft labels of shape (N, num_classes).
        augmenter: The augmentation to apply to each batch, or None.
    """

    def __init__(
        self, cache: CropCache, sample_indices: np.ndarray, labels: np.ndarray, augmenter: Augmenter | None
    ) -> None:
        self.cache = cache
        self.sample_indices = sample_indices
        self.labels = labels
        self.augmenter = augmenter
        self.rank = torch.distributed.get_rank() if is_distributed() else 0
        self._crops: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.sample_indices)

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        # Check the bounds and normalize a negative index, so that -1 is not interpreted as `PADDING_INDEX`.
        normalized_index = range(len(self))[index]
        images, labels = self.load_batch([normalized_index])
        return images[0], labels[0]

    def __getitems__(self, indices: list[int]) -> _CollatedBatch:
        return _CollatedBatch(*self.load_batch(indices))

    def __getstate__(self) -> dict[str, Any]:
        # Pickling the memory map would copy the entire cache. A spawned worker maps the file itself.
        return {**self.__dict__, "_crops": None}

    def load_batch(self, indices: list[int]) -> tuple[Tensor, Tensor]:
        """Load and augment a batch.

        Args:
            indices: B dataset indices. A `PADDING_INDEX` entry gets an arbitrary image and the label `PADDING_INDEX`.

        Returns:
            Images of shape (B, C, H, W), and labels of shape (B,) or (B, num_classes).
        """
        if self._crops is None:
            self._crops = self.cache.load_crops()
        crops = self._crops[self.sample_indices[indices]]
        if self.augmenter is not None:
            # torch's random state differs between workers and epochs, but not between ranks.
            batch_seed = int(torch.randint(AUGMENTATION_SEED_LIMIT, ()))
            crops = self.augmenter(crops, [batch_seed, self.rank])
        images = torch.from_numpy(crops).permute(0, 3, 1, 2).float().div_(MAX_PIXEL_VALUE)
        labels = self.labels[indices]
        labels[np.array(indices) == PADDING_INDEX] = PADDING_INDEX
        return images, torch.from_numpy(labels)


class _CollatedBatch:
    """A batch of stacked tensors. It is also a sequence of samples, so that the default collate function works."""

    def __init__(self, images: Tensor, labels: Tensor) -> None:
        self.images = images
        self.labels = labels

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        return self.images[index], self.labels[index]


def collate_batch(batch: Any) -> tuple[Tensor, Tensor]:
    """Unpack the result of `CropDataset.__getitems__` into (images, labels), without restacking the samples."""
    return batch.images, batch.labels


def is_distributed() -> bool:
    """Return whether a `torch.distributed` process group is initialized."""
    return torch.distributed.is_available() and torch.distributed.is_initialized()


class PaddedDistributedSampler(DistributedSampler[int]):
    """A sequential distributed sampler that yields each sample exactly once across all ranks.

    `DistributedSampler` repeats samples to equalize the ranks' sample counts. This one yields `PADDING_INDEX` instead.

    Args:
        dataset: The dataset to sample from.
    """

    def __init__(self, dataset: CropDataset) -> None:
        super().__init__(dataset, shuffle=False)
        self.sample_count = len(dataset)

    def __iter__(self) -> Iterator[int]:
        for index in range(self.rank, self.total_size, self.num_replicas):
            yield index if index < self.sample_count else PADDING_INDEX
