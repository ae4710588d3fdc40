"""Decode image files, PIL images and arrays to 8-bit RGB, with the EXIF orientation applied."""

import importlib.util
import io
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import cv2
import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from fer_kernels.errors import UserError
from fer_kernels.media.bit_depth import scale_to_uint8
from fer_kernels.media.exif import EXIF_FILE_SIGNATURE, open_without_parsing_exif
from fer_kernels.media.high_bit_depth import decode_high_bit_depth, needs_full_bit_depth
from fer_kernels.media.limits import MAX_MEGAPIXELS, PIXELS_PER_MEGAPIXEL
from fer_kernels.media.tiff import TIFF_SIGNATURES, read_tiff_tags
from fer_kernels.media.unsupported_formats import describe_unsupported_format

STRIP_PIXELS = 2**19  # pixels that are converted at a time
IMAGE_EXTENSIONS = frozenset(
    """
    .jpg .jpeg .jpe .jfif .mpo .png .apng .webp .tif .tiff .bmp .gif .avif .heic .heif .hif .pgm .ppm
    .jp2 .j2k .j2c .jpc .jpf .jpx
    """.split()
)

# Without this list, Pillow also tries formats whose decoders start external programs, such as EPS.
_ALLOWED_FORMATS = ["JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "PPM", "AVIF", "JPEG2000"]
_HEIC_BRANDS = (b"ftypheic", b"ftypheix", b"ftyphevc", b"ftypheim", b"ftypheis", b"ftypmif1", b"ftypmsf1")
_BRAND_BYTES = slice(4, 12)
_PILLOW_ERROR_FACTOR = 2  # Pillow warns above MAX_IMAGE_PIXELS, and raises above this multiple of it

_DEFAULT_ORIENTATION = 1
_ORIENTATION_TRANSFORMS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_TRANSPOSED_ORIENTATIONS = 5, 6, 7, 8  # stored rows are displayed as columns
_ROW_REVERSING_ORIENTATIONS = 3, 4, 6, 7  # the first stored row is displayed at the bottom or on the right


class DecodeError(UserError):
    """An image or video cannot be decoded. The message gives the cause; the caller adds the path.

    Args:
        message: The cause.
        parameter: The parameter that the fix changes, if any.
        time_s: The timestamp in seconds at which a video is corrupt or truncated, if it is known.
    """

    def __init__(self, message: str, *, parameter: str | None = None, time_s: float | None = None) -> None:
        super().__init__(message, parameter=parameter)
        self.time_s = time_s


class PillowLimitError(DecodeError):
    """An image exceeds `PIL.Image.MAX_IMAGE_PIXELS`. Another process, with a higher limit, may be able to decode it."""


@contextmanager
def translate_decode_errors(max_megapixels: float = math.inf) -> Iterator[None]:
    """Convert a decoder's exception, which can be of almost any type for a corrupt file, to `DecodeError`.

    Args:
        max_megapixels: The caller's size limit. If Pillow rejects an image as too large, the error names the
            lower of this limit and Pillow's.
    """
    try:
        yield
    except DecodeError:
        raise
    except UnidentifiedImageError as error:
        raise DecodeError("not an image in a supported format, or the file is corrupt") from error
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise _build_size_limit_error(error, max_megapixels) from error
    except Exception as error:
        raise DecodeError(getattr(error, "strerror", None) or f"the file is corrupt or truncated ({error})") from error


def _build_size_limit_error(error: Exception, max_megapixels: float) -> DecodeError:
    pillow_limit = Image.MAX_IMAGE_PIXELS or 0
    if isinstance(error, Image.DecompressionBombError):  # otherwise, a warnings filter raised the warning
        pillow_limit *= _PILLOW_ERROR_FACTOR
    if max_megapixels * PIXELS_PER_MEGAPIXEL <= pillow_limit:
        return DecodeError(f"image size exceeds max_megapixels={max_megapixels:g}", parameter="max_megapixels")
    return PillowLimitError(
        f"image size exceeds Pillow's limit of {pillow_limit / PIXELS_PER_MEGAPIXEL:.3g} megapixels; "
        f"increase PIL.Image.MAX_IMAGE_PIXELS (currently {Image.MAX_IMAGE_PIXELS})"
    )


def validate_image_size(width: int, height: int, max_megapixels: float) -> None:
    """Raise `DecodeError` if an image of `width` x `height` pixels exceeds `max_megapixels`."""
    if width * height > max_megapixels * PIXELS_PER_MEGAPIXEL:
        megapixels = width * height / PIXELS_PER_MEGAPIXEL
        raise DecodeError(
            f"image size {width}x{height} ({megapixels:.1f} megapixels) exceeds max_megapixels={max_megapixels:g}",
            parameter="max_megapixels",
        )


def open_image(source: Path | bytes, max_megapixels: float = MAX_MEGAPIXELS) -> Image.Image:
    """Open an image file without decoding its pixels. The content determines the format, not the extension.

    Args:
        source: The path or the content of the file.
        max_megapixels: The size limit. Pillow's own limit, set by `PIL.Image.MAX_IMAGE_PIXELS`, also applies.

    Returns:
        An image, which the caller must close. It is decoded lazily, unless it is a TIFF that Pillow cannot open.

    Raises:
        DecodeError: The file is unreadable, is not a supported image, or exceeds a size limit.
    """
    with translate_decode_errors(max_megapixels):
        with _open_stream(source) as file:
            if message := describe_unsupported_format(file, source.suffix if isinstance(source, Path) else ""):
                raise DecodeError(message)
        try:
            image: Image.Image = Image.open(_to_file_argument(source), formats=_ALLOWED_FORMATS)
        except UnidentifiedImageError, ValueError:
            fallback_image = _open_rejected_file(source, max_megapixels)
            if fallback_image is None:
                raise
            image = fallback_image
    try:
        if 0 in image.size:
            raise DecodeError(f"the file is corrupt (image size {image.width}x{image.height})")
        validate_image_size(*image.size, max_megapixels)
    except DecodeError:
        image.close()
        raise
    return image


def _open_rejected_file(source: Path | bytes, max_megapixels: float) -> Image.Image | None:
    """Open a file that `Image.open` rejected, or return None if its format has no other decoding method."""
    header = read_content(source, _BRAND_BYTES.stop)
    if not header:
        raise DecodeError("the file is empty")
    if header[_BRAND_BYTES] in _HEIC_BRANDS:
        return _open_heic(source)
    if EXIF_FILE_SIGNATURE.match(header):
        return open_without_parsing_exif(read_content(source))
    if header.startswith(TIFF_SIGNATURES):
        return _decode_rejected_tiff(source, max_megapixels)
    return None


def _decode_rejected_tiff(source: Path | bytes, max_megapixels: float) -> Image.Image | None:
    with _open_stream(source) as file:
        tags = read_tiff_tags(file)
        width, height, bits_per_sample = map(
            tags.get, (ExifTags.Base.ImageWidth, ExifTags.Base.ImageLength, ExifTags.Base.BitsPerSample)
        )
    if width is None or height is None:
        return None
    validate_image_size(width, height, max_megapixels)
    image = decode_high_bit_depth(read_content(source), _DEFAULT_ORIENTATION)
    if image is None:
        raise DecodeError(
            f"the TIFF pixel format (bits per sample: {bits_per_sample}) is not supported, or the file is corrupt; "
            "convert it to PNG"
        )
    return image


def read_content(source: Path | bytes, size: int = -1) -> bytes:
    """Return the first `size` bytes of a file that is given by its path or its content, or all of them if negative."""
    with _open_stream(source) as file:
        return file.read(size)


def _open_stream(source: Path | bytes) -> BinaryIO:
    return io.BytesIO(source) if isinstance(source, bytes) else source.open("rb")


def _to_file_argument(source: Path | bytes) -> Path | io.BytesIO:
    """Wrap file content in a stream, because Pillow interprets `bytes` as a path."""
    return io.BytesIO(source) if isinstance(source, bytes) else source


def _open_heic(source: Path | bytes) -> Image.Image:
    if importlib.util.find_spec("pillow_heif") is None:
        raise DecodeError('HEIC requires the heic extra; run pip install ".[heic]" in the fer-kernels source directory')
    from pillow_heif import HeifImageFile

    # `register_heif_opener` would add the format to `Image.open` for the entire process.
    try:
        return HeifImageFile(_to_file_argument(source))
    except SyntaxError as error:  # how a Pillow plugin reports an unrecognized file
        raise UnidentifiedImageError(str(error)) from error


def _get_exif_orientation(image: Image.Image) -> int:
    try:
        return image.getexif().get(ExifTags.Base.Orientation, _DEFAULT_ORIENTATION)
    except Exception:  # invalid EXIF data raises many types, and does not affect the pixels
        return _DEFAULT_ORIENTATION


def get_oriented_size(image: Image.Image) -> tuple[int, int]:
    """Return the (width, height) of `image` after its EXIF orientation is applied."""
    if _get_exif_orientation(image) in _TRANSPOSED_ORIENTATIONS:
        return image.height, image.width
    return image.size


def decode_file_rgb(image: Image.Image, source: Path | bytes) -> np.ndarray:
    """Return `decode_oriented_rgb(image)`, except that color of more than 8 bits is scaled from its full values.

    Args:
        image: The result of `open_image(source)`, not yet loaded.
        source: The path or the content of the file.
    """
    if needs_full_bit_depth(image):
        image = decode_high_bit_depth(read_content(source), _get_exif_orientation(image)) or image
    return decode_oriented_rgb(image)


def decode_oriented_rgb(image: Image.Image) -> np.ndarray:
    """Decode an image, apply its EXIF orientation, and composite any transparency onto white.

    The image is converted in strips, because rotating and converting all of it at once holds four copies in memory.

    Args:
        image: An image in any mode.

    Returns:
        A uint8 RGB array of shape (H, W, 3).
    """
    image.load()  # must precede reading the orientation: Pillow rotates a TIFF on load, and removes the tag
    orientation = _get_exif_orientation(image)
    width, height = get_oriented_size(image)
    image = _reduce_bit_depth(image)
    pixels = np.empty((height, width, 3), np.uint8)
    strip_height = max(1, STRIP_PIXELS // image.width)
    for top in range(0, image.height, strip_height):
        bottom = min(top + strip_height, image.height)
        strip = _convert_strip(image.crop((0, top, image.width, bottom)), orientation)
        if orientation in _ROW_REVERSING_ORIENTATIONS:
            destination = slice(image.height - bottom, image.height - top)
        else:
            destination = slice(top, bottom)
        if orientation in _TRANSPOSED_ORIENTATIONS:
            pixels[:, destination] = strip
        else:
            pixels[destination] = strip
    return pixels


def _reduce_bit_depth(image: Image.Image) -> Image.Image:
    """Scale 16-bit, 32-bit and floating-point images to 8 bits. `Image.convert` would clip them instead."""
    if image.mode.startswith(("I", "F")):
        return Image.fromarray(scale_to_uint8(np.asarray(image)))
    return image


def _convert_strip(strip: Image.Image, orientation: int) -> np.ndarray:
    if strip.has_transparency_data:
        strip = Image.alpha_composite(Image.new("RGBA", strip.size, "white"), strip.convert("RGBA"))
    if orientation in _ORIENTATION_TRANSFORMS:
        strip = strip.transpose(_ORIENTATION_TRANSFORMS[orientation])
    if strip.mode != "RGB":
        strip = strip.convert("RGB")
    return np.asarray(strip)


def array_to_rgb(array: np.ndarray) -> np.ndarray:
    """Convert a grayscale, RGB or RGBA array to 8-bit RGB.

    Args:
        array: Shape (H, W) or (H, W, C) with C in 1, 3 or 4; dtype uint8, uint16, or floating-point in [0, 1].

    Returns:
        A contiguous uint8 array of shape (H, W, 3). Transparency is composited onto white.

    Raises:
        UserError: The shape, dtype or value range is not supported.
    """
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[:, :, 0]
    is_grayscale = array.ndim == 2
    is_color = array.ndim == 3 and array.shape[2] in (3, 4)
    if array.size == 0 or not (is_grayscale or is_color):
        raise UserError(f"expected an image array of shape (H, W), (H, W, 3) or (H, W, 4), got shape {array.shape}")
    array = _convert_to_uint8(array)
    if is_grayscale:
        return cv2.cvtColor(array, cv2.COLOR_GRAY2RGB)
    if array.shape[2] == 4:
        return decode_oriented_rgb(Image.fromarray(array))
    return np.ascontiguousarray(array)


def _convert_to_uint8(array: np.ndarray) -> np.ndarray:
    if array.dtype == np.uint8:
        return array
    if array.dtype == np.uint16:
        return scale_to_uint8(array)
    if array.dtype.kind == "f" and array.min() >= 0 and array.max() <= 1:
        return (array * 255).round().astype(np.uint8)
    raise UserError(
        f"expected an image array of dtype uint8, uint16, or floating-point in [0, 1], got {array.dtype} "
        f"in [{array.min()}, {array.max()}]; convert it to uint8"
    )
