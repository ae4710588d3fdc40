"""The crop cache. Each sample is cropped once and stored in a file that training memory-maps."""

import functools
import hashlib
import itertools
import os
import sys
import zlib
from collections.abc import Callable, Iterable
from dataclasses import astuple
from pathlib import Path
from typing import BinaryIO

import cv2
import numpy as np
from tqdm import tqdm

from fer_kernels.datamodules.cropping import crop_sample
from fer_kernels.datamodules.samples import EncodedPixels, Sample
from fer_kernels.detection.crop import CropConfig
from fer_kernels.detection.mtcnn import MTCNNDetector
from fer_kernels.detection.mtcnn_sessions import get_default_detector
from fer_kernels.files import get_cache_directory, lock_cache_directory
from fer_kernels.parallel import ordered_map

CACHE_VERSION = 2  # increment when a code change produces different crops for the same settings
KEY_SIZE_BYTES = 12
SAMPLES_PER_CHUNK = 32
CHUNKS_PER_SYNC = 16
PROGRESS_DELAY_SECONDS = 1
# The minimum intervals between updates of the progress bar.
TERMINAL_REFRESH_SECONDS = 0.1
REDIRECTED_REFRESH_SECONDS = 10


class Fingerprint:
    """An incremental hash of everything that a dataset's crops depend on. Labels and splits are excluded.

    Args:
        crop_config: The crop settings.
        channels: The number of channels in a crop.
    """

    def __init__(self, crop_config: CropConfig, channels: int) -> None:
        settings = (CACHE_VERSION, astuple(crop_config), channels)
        self._hash = hashlib.blake2b(repr(settings).encode(), digest_size=KEY_SIZE_BYTES)

    def add(self, sample: Sample) -> None:
        """Hash a sample's box and source. A file is identified by its path, size and timestamps, and is not read."""
        source = sample.source
        source_id: object
        if isinstance(source, EncodedPixels):
            source_id = zlib.crc32(source.text.encode())
        elif isinstance(source, np.ndarray):
            source_id = zlib.crc32(source.tobytes())
        else:
            absolute_path = os.path.abspath(source)  # noqa: PTH100 (resolve() would read every symlink)
            source_id = (absolute_path, _get_file_signature(source))
        self._hash.update(ascii((source_id, sample.box)).encode())

    def hexdigest(self) -> str:
        """Return the cache key for the samples added so far."""
        return self._hash.hexdigest()


def _get_file_signature(path: Path) -> tuple[int, int, int] | None:
    """Return a file's size and timestamps, or None if it is inaccessible."""
    try:
        stat_result = path.stat()
    except OSError:
        return None
    return stat_result.st_size, stat_result.st_mtime_ns, stat_result.st_ctime_ns


class CropCache:
    """A dataset's crops, stored in two append-only files.

    `crops.u8` holds the pixels, and `outcomes.u8` holds one `CropStatus` byte per sample. A status is written only
    after its crop has been synced to disk, so an interrupted build can be resumed.

    Args:
        key: The dataset's `Fingerprint` digest, which names the cache directory.
        sample_count: The number of samples.
        crop_config: The crop settings.
        channels: 1 for grayscale crops, or 3 for RGB.
    """

    def __init__(self, key: str, sample_count: int, crop_config: CropConfig, channels: int) -> None:
        self.directory = get_cache_directory("crops") / key
        self._sample_count = sample_count
        self._crop_config = crop_config
        self._channels = channels
        self._crop_shape = (crop_config.size, crop_config.size, channels)
        self._bytes_per_crop = crop_config.size * crop_config.size * channels
        self._crops_path = self.directory / "crops.u8"
        self._statuses_path = self.directory / "outcomes.u8"

    def build(self, read_samples: Callable[[], Iterable[Sample]]) -> None:
        """Crop and store the samples that are not cached yet. Concurrent builds wait for each other.

        Args:
            read_samples: Returns all samples in index order. It is not called if the cache is complete.

        Raises:
            UserError: If the cache cannot be written, or a sample's encoded pixels are malformed.
        """
        if self._count_cached_samples() == self._sample_count:
            return
        detector = get_default_detector() if self._crop_config.mode == "mtcnn" else None
        with (
            lock_cache_directory(self.directory),
            self._crops_path.open("ab") as crops_file,
            self._statuses_path.open("ab") as statuses_file,
        ):
            # Another process may have extended the cache while this one waited for the lock.
            cached_count = self._count_cached_samples()
            if cached_count == self._sample_count:
                return
            statuses_file.truncate(cached_count)
            crops_file.truncate(cached_count * self._bytes_per_crop)
            remaining_samples = itertools.islice(read_samples(), cached_count, None)
            chunks = ordered_map(
                functools.partial(self._crop_chunk, detector=detector),
                itertools.batched(remaining_samples, SAMPLES_PER_CHUNK, strict=False),
            )
            self._append_chunks(chunks, crops_file, statuses_file, cached_count)

    def load_crops(self) -> np.ndarray:
        """Memory-map the built cache as a read-only uint8 array of shape (sample_count, size, size, channels)."""
        shape = (self._sample_count, *self._crop_shape)
        return np.asarray(np.memmap(self._crops_path, np.uint8, "r", shape=shape))

    def read_statuses(self) -> np.ndarray:
        """Read the `CropStatus` values of the built cache, as uint8 of shape (sample_count,)."""
        return np.fromfile(self._statuses_path, np.uint8)

    def _count_cached_samples(self) -> int:
        """Count the samples that are complete in both files."""
        if not (self._crops_path.exists() and self._statuses_path.exists()):
            return 0
        return min(self._statuses_path.stat().st_size, self._crops_path.stat().st_size // self._bytes_per_crop)

    def _crop_chunk(self, samples: tuple[Sample, ...], detector: MTCNNDetector | None) -> tuple[bytes, np.ndarray]:
        """Return the samples' statuses and crops. The crop of an unreadable sample is all zeros."""
        crops = np.zeros((len(samples), *self._crop_shape), np.uint8)
        statuses = []
        for index, sample in enumerate(samples):
            status, rgb_crop = crop_sample(sample, self._crop_config, detector)
            statuses.append(status)
            if rgb_crop is None:
                continue
            if self._channels == 3:
                crops[index] = rgb_crop
            else:
                crops[index] = cv2.cvtColor(rgb_crop, cv2.COLOR_RGB2GRAY)[:, :, None]
        return bytes(statuses), crops

    def _append_chunks(
        self,
        chunks: Iterable[tuple[bytes, np.ndarray]],
        crops_file: BinaryIO,
        statuses_file: BinaryIO,
        cached_count: int,
    ) -> None:
        pending_statuses = b""
        with tqdm(
            desc="Cropping",
            mininterval=TERMINAL_REFRESH_SECONDS if sys.stderr.isatty() else REDIRECTED_REFRESH_SECONDS,
            total=self._sample_count,
            initial=cached_count,
            unit=" images",
            delay=PROGRESS_DELAY_SECONDS,
        ) as progress_bar:
            for chunk_number, (statuses, crops) in enumerate(chunks, start=1):
                crops_file.write(crops.data)
                pending_statuses += statuses
                cached_count += len(statuses)
                progress_bar.update(len(statuses))
                if chunk_number % CHUNKS_PER_SYNC == 0 or cached_count == self._sample_count:
                    crops_file.flush()
                    os.fsync(crops_file.fileno())
                    statuses_file.write(pending_statuses)
                    statuses_file.flush()
                    pending_statuses = b""
