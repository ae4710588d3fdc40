"""Distinguish a JPEG file that lacks only its end-of-image marker from one that lacks pixel data."""

import io
import re
import zlib

END_MARKER = b"\xff\xd9"
_PROGRESSIVE_FRAME_MARKER = b"\xff\xc2"
# A start-of-scan segment: the component count, two bytes per component, the first and last coefficient index, and a
# byte whose low four bits are 0 if the scan contains the least significant bit of those coefficients.
_SCAN_HEADER = re.compile(rb"\xff\xda\x00(?:\x08\x01..|\x0a\x02.{4}|\x0c\x03.{6}|\x0e\x04.{8})(...)", re.DOTALL)
_COMPONENT_COUNT_INDEX = 4
_LOW_BIT_MASK = 0x0F
_COEFFICIENTS_PER_BLOCK = 64
_PADDINGS = b"\x00" * 64, b"\xaa" * 64, b"\x55" * 64  # longer than the decoder's lookahead


def lacks_only_end_marker(content: bytes) -> bool:
    """Return whether a JPEG file without `END_MARKER` contains all of its pixel data.

    The decoder fills in missing data without an error once it reaches the marker. The data is complete if the decoded
    pixels do not depend on the bytes that follow it.

    Args:
        content: The file. The caller must have validated its image size.

    Raises:
        OSError: The data is corrupt, or the decoder needs more than the padding.
    """
    from PIL.JpegImagePlugin import JpegImageFile  # slow to import

    content = content.removesuffix(END_MARKER[:1])
    image = JpegImageFile(io.BytesIO(content))
    suffix = b""
    if image.info.get("progressive"):
        if _count_complete_coefficients(content) < image.layers * _COEFFICIENTS_PER_BLOCK:
            return False
        suffix = END_MARKER  # the decoder returns no rows of a progressive file before the marker
    checksums = {zlib.crc32(JpegImageFile(io.BytesIO(content + padding + suffix)).tobytes()) for padding in _PADDINGS}
    return len(checksums) == 1


def _count_complete_coefficients(content: bytes) -> int:
    """Count the coefficients of all components whose last scan begins in a progressive file."""
    coefficient_count = 0
    for match in _SCAN_HEADER.finditer(content, content.rfind(_PROGRESSIVE_FRAME_MARKER)):  # skips thumbnails
        first_index, last_index, bit_positions = match[1]
        if bit_positions & _LOW_BIT_MASK == 0:
            coefficient_count += match[0][_COMPONENT_COUNT_INDEX] * (last_index - first_index + 1)
    return coefficient_count
