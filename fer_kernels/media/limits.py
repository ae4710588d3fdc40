"""The default image size limit. This module has no imports, so the CLI can read it without loading NumPy or Pillow."""

MAX_MEGAPIXELS = 250.0
PIXELS_PER_MEGAPIXEL = 1e6
