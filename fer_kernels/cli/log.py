"""Show the library's log records on the command line."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def log_to_stderr() -> Iterator[None]:
    """Write `fer_kernels` records of level INFO and above to stderr, and restore the logger on exit."""
    logger = logging.getLogger("fer_kernels")
    handler = logging.StreamHandler(sys.stderr)
    previous_level, previous_propagate = logger.level, logger.propagate
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False  # a dependency may install a root handler, which would repeat each record
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(previous_level)
        logger.propagate = previous_propagate
