"""Convert a DataModule's contents to plain values for assertions."""

from typing import Any, NamedTuple

from fer_kernels.datamodules.samples import SPLITS, EncodedPixels


class SampleRecord(NamedTuple):
    """A `Sample` without the location of its encoded pixels, which depends on the label file's path and format."""

    name: str
    label: int
    split: str | None
    box: tuple[float, ...] | None
    votes: tuple[float, ...] | None
    source: Any


def read_sample_records(datamodule):
    """Read all samples as `SampleRecord`s."""
    records = []
    for sample in datamodule.read():
        source = sample.source.text if isinstance(sample.source, EncodedPixels) else sample.source
        records.append(SampleRecord(sample.name, sample.label, sample.split, sample.box, sample.votes, source))
    return records


def count_split_samples(datamodule):
    """Return the numbers of readable training, validation and test samples."""
    return [len(datamodule.get_split_indices(split)) for split in SPLITS]
