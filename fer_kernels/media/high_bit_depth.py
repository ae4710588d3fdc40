"""Decode the pixel formats that Pillow reduces to their high byte or cannot open: 16-bit color and most float TIFF."""

import io
import re

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageFile

from fer_kernels.media.bit_depth import scale_to_uint8
from fer_kernels.media.tiff import TIFF_SIGNATURES, TiffTags, read_tiff_tags

_MAX_14_BIT_HIGH_BYTE = 64
_MAX_OUTLIER_FRACTION = 0.01
_SAMPLE_SIZE = 64, 64
# The start of a codestream, up to the byte that holds the first component's bit depth minus one.
_JPEG2000_BIT_DEPTH = re.compile(rb"\xff\x4f\xff\x51.{38}(.)", re.DOTALL)
_MAX_JPEG2000_HEADER_SIZE = 2**22  # metadata can precede the codestream
_SEPARATE_PLANES = 2  # a value of the PlanarConfiguration tag
_FLOAT_SAMPLE_FORMAT = 3
_HALF_PRECISION_BITS = 16
_BGRA_TO_RGBA = [2, 1, 0, 3]


def needs_full_bit_depth(image: Image.Image) -> bool:
    """Return whether Pillow's 8-bit colors misrepresent an image file, which must not be loaded yet."""
    if not isinstance(image, ImageFile.ImageFile) or image.mode not in ("RGB", "RGBA", "LA"):
        return False
    if image.format == "JPEG2000" and image.fp is not None:
        # Pillow's rounding to 8 bits overflows, which turns highlights black.
        image.fp.seek(0)
        match = _JPEG2000_BIT_DEPTH.search(image.fp.read(_MAX_JPEG2000_HEADER_SIZE))
        return match is not None and ord(match[1]) + 1 > 8
    # Pillow's raw modes name the stored bit depth, as in "RGB;16B". Those of PPM do not.
    may_have_16_bits = image.format == "PPM" or any(";16" in str(tile.args) for tile in image.tile)
    return may_have_16_bits and _has_unused_high_bits(image)


def _has_unused_high_bits(image: Image.Image) -> bool:
    """Return whether the high bytes in `image` are low enough to belong to values of at most 14 bits."""
    samples = np.asarray(image.resize(_SAMPLE_SIZE, Image.Resampling.NEAREST).convert("RGB"))
    return bool((samples > _MAX_14_BIT_HIGH_BYTE).mean() < _MAX_OUTLIER_FRACTION)


def decode_high_bit_depth(content: bytes, orientation: int) -> Image.Image | None:
    """Decode a file at its full bit depth, and scale the values to 8 bits.

    Args:
        content: The file. The caller must have validated its image size.
        orientation: Its EXIF orientation. A TIFF file's own tag is used instead.

    Returns:
        An image with the EXIF orientation that remains to be applied, or None if the file is corrupt or has an
        unsupported pixel format. It is also None for an 8-bit file, except a TIFF, which Pillow may have rejected.
    """
    tags = read_tiff_tags(io.BytesIO(content)) if content.startswith(TIFF_SIGNATURES) else None
    if tags and _is_half_precision(tags):
        return None
    if tags and _has_color_planes(tags):
        values = None if ExifTags.Base.TileWidth in tags else _decode_planar_tiff(content)
        orientation = tags.get(ExifTags.Base.Orientation, 1)
    else:
        values = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_UNCHANGED)
        if values is not None and values.ndim == 3:
            values = values[:, :, _BGRA_TO_RGBA[: values.shape[2]]]
        if tags:
            orientation = 1  # OpenCV has applied it
    if values is None or (values.dtype == np.uint8 and tags is None):
        return None
    image = Image.fromarray(scale_to_uint8(values))
    image.getexif()[ExifTags.Base.Orientation] = orientation
    return image


def _is_half_precision(tags: TiffTags) -> bool:
    """Return whether the samples are 16-bit floats, which OpenCV rejects and FFmpeg misreads as integers."""
    is_float = _FLOAT_SAMPLE_FORMAT in tags.get(ExifTags.Base.SampleFormat, ())
    return is_float and _HALF_PRECISION_BITS in tags.get(ExifTags.Base.BitsPerSample, ())


def _has_color_planes(tags: TiffTags) -> bool:
    is_planar = tags.get(ExifTags.Base.PlanarConfiguration) == _SEPARATE_PLANES
    return is_planar and tags.get(ExifTags.Base.SamplesPerPixel, 1) > 1


def _decode_planar_tiff(content: bytes) -> np.ndarray | None:
    """Decode strips of separate color planes, which OpenCV returns in the wrong order. FFmpeg misreads tiles."""
    import av

    try:
        return av.CodecContext.create("tiff", "r").decode(av.Packet(content))[0].to_ndarray()
    except av.FFmpegError:
        return None
