"""Process-wide settings for training.

These functions change global state and do not restore it. Only code that owns its process calls them: the commands
in `fer_kernels.cli`, and the worker processes of a study.
"""

import ctypes
import logging
import platform
import re
import warnings

import lightning  # noqa: F401 (the import sets the levels of Lightning's loggers, so it must precede changes to them)
import torch

# Parameter numbers for glibc's `mallopt`, from <malloc.h>.
M_TRIM_THRESHOLD = -1
M_MMAP_MAX = -4
MAX_TRIM_THRESHOLD_BYTES = 2**31 - 1

# Substrings of warnings that do not apply to this application, or that the user cannot act on.
IGNORED_WARNINGS = (
    "does not have many workers",  # the DataModule derives `num_workers` from the CPU count
    "sync_dist=True",  # metrics are gathered from all processes before they are logged
    "args parameter is intended",  # `TrainingCLI` receives its arguments as a list
    "LeafSpec",  # Lightning uses a deprecated class of torch
    "JsonargparseDeprecationWarning",
    "deprecated in v4",  # jsonargparse deprecates calls that Lightning also makes
    "smaller than the logging interval",  # metrics are logged per epoch, not per step
    "not supported by the model summary",  # only the size estimate is affected under mixed precision
)
IGNORED_LOG_PATTERN = re.compile(r"Tip:|[GT]PU available")


def configure_training_process() -> None:
    """Configure the allocator, denormal handling, warnings filters and Lightning's loggers for training."""
    _disable_malloc_trim()
    # Unnormalized Gaussian kernels and inactive units produce denormals, which are slow on a CPU.
    torch.set_flush_denormal(True)
    suppress_lightning_messages()


def suppress_lightning_messages() -> None:
    """Hide `IGNORED_WARNINGS`, and Lightning's log records for tips, available devices and the seed.

    A command that builds a `TrainingCLI` but does not train needs only this part of `configure_training_process`.
    """
    for substring in IGNORED_WARNINGS:
        warnings.filterwarnings("ignore", f"(?s).*{substring}")
    logging.getLogger("lightning.pytorch.utilities.rank_zero").addFilter(_should_emit_record)
    logging.getLogger("lightning.fabric.utilities.seed").setLevel(logging.WARNING)


def _should_emit_record(record: logging.LogRecord) -> bool:
    return IGNORED_LOG_PATTERN.search(record.getMessage()) is None


def _disable_malloc_trim() -> None:
    """Stop glibc from returning large tensors to the operating system, which causes page faults in every step."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_MAX, 0)
        libc.mallopt(M_TRIM_THRESHOLD, MAX_TRIM_THRESHOLD_BYTES)
