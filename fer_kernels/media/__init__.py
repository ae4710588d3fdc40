"""Image decoding and video reading."""
