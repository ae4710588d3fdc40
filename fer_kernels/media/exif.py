"""Open JPEG and AVIF files that Pillow rejects because their EXIF data is invalid."""

import io
import re

from PIL import Image

EXIF_FILE_SIGNATURE = re.compile(rb"\xff\xd8\xff|....ftypavi[fs]", re.DOTALL)
_EXIF_IDENTIFIER = b"Exif"
_UNKNOWN_IDENTIFIER = b"none"
# The identifier of a JPEG APP1 segment, or the type of an AVIF item.
_EXIF_IDENTIFIER_PATTERN = re.compile(rb"(?:(?<=\xff\xe1..)|(?<=infe\x02.{7}))Exif", re.DOTALL)


def open_without_parsing_exif(content: bytes) -> Image.Image:
    """Open a file whose header matches `EXIF_FILE_SIGNATURE`. A valid orientation remains available from `getexif`."""
    content = _EXIF_IDENTIFIER_PATTERN.sub(_UNKNOWN_IDENTIFIER, content, count=1)
    image = Image.open(io.BytesIO(content), formats=["JPEG", "AVIF"])
    for _, segment in getattr(image, "applist", ()):  # AVIF stores the orientation outside the EXIF data
        if segment.startswith(_UNKNOWN_IDENTIFIER):
            image.info["exif"] = _EXIF_IDENTIFIER + segment.removeprefix(_UNKNOWN_IDENTIFIER)
    return image
