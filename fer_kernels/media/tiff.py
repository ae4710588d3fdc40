"""Read the tags of a TIFF file, including one whose pixel format Pillow cannot open."""

from collections.abc import Mapping
from typing import Any, BinaryIO

from PIL import ExifTags

type TiffTags = Mapping[int, Any]

TIFF_SIGNATURES = b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"
_BIGTIFF_SIGNATURES = TIFF_SIGNATURES[2:]
_HEADER_SIZE = 8
_BIGTIFF_HEADER_SIZE = 16
_RAW_PHOTOMETRIC_INTERPRETATIONS = 32803, 34892  # color filter array, linear raw
_MAX_SUBDIRECTORIES = 8


def read_tiff_tags(file: BinaryIO, offset: int | None = None) -> TiffTags:
    """Read the image file directory at byte `offset`, or the first one. Values are read lazily from `file`."""
    from PIL.TiffImagePlugin import ImageFileDirectory_v2  # slow to import

    file.seek(0)
    header = file.read(_BIGTIFF_HEADER_SIZE)
    if not header.startswith(_BIGTIFF_SIGNATURES):
        header = header[:_HEADER_SIZE]
    tags = ImageFileDirectory_v2(header)
    file.seek(tags.next if offset is None else offset)
    tags.load(file)
    return tags


def has_raw_sensor_data(file: BinaryIO) -> bool:
    """Return whether a TIFF file is a camera RAW file, whose first image is usually a thumbnail."""
    tags = read_tiff_tags(file)
    offsets = tags.get(ExifTags.Base.SubIFDs, ())[:_MAX_SUBDIRECTORIES]
    return ExifTags.Base.DNGVersion in tags or any(
        directory.get(ExifTags.Base.PhotometricInterpretation) in _RAW_PHOTOMETRIC_INTERPRETATIONS
        for directory in (tags, *(read_tiff_tags(file, offset) for offset in offsets))
    )
