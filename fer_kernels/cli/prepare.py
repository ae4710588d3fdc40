"""`fer-kernels prepare`: build the crop cache and summarize the dataset."""

import io
from argparse import Namespace
from pathlib import Path

from fer_kernels.datamodules import ImageDataModule
from fer_kernels.datamodules.cropping import CropStatus
from fer_kernels.datamodules.summary import format_counts_table, list_sample_names, render_contact_sheet
from fer_kernels.files import write_atomic
from fer_kernels.training.cli import TrainingCLI
from fer_kernels.training.process import suppress_lightning_messages

MAX_PRINTED_NAMES = 3


def run_command(options: Namespace) -> int:
    """Print the sample counts, and write the contact sheet and the lists of samples that could not be cropped.

    Args:
        options: The parsed command line.

    Returns:
        The exit status.
    """
    suppress_lightning_messages()
    cli = TrainingCLI("prepare", options.lightning_args)
    datamodule = cli.datamodule
    output_directory = options.output or cli.versions_directory / "prepared"
    print(format_counts_table(datamodule))
    print(f"Cache: {datamodule.index.cache.directory}")
    _write_contact_sheet(datamodule, output_directory / "contact-sheet.png")
    _write_sample_list(datamodule, CropStatus.FALLBACK, "No face found", output_directory / "no-face.txt")
    _write_sample_list(datamodule, CropStatus.UNREADABLE, "Unreadable", output_directory / "unreadable.txt")
    return 0


def _write_contact_sheet(datamodule: ImageDataModule, path: Path) -> None:
    buffer = io.BytesIO()
    render_contact_sheet(datamodule).save(buffer, "PNG")
    write_atomic(path, buffer.getvalue())
    print(f"Contact sheet: {path}")


def _write_sample_list(datamodule: ImageDataModule, status: CropStatus, title: str, path: Path) -> None:
    names = list_sample_names(datamodule, status)
    # A file name that is not valid UTF-8 contains surrogates, which must be escaped.
    write_atomic(path, "".join(f"{name}\n" for name in names).encode(errors="backslashreplace"))
    if names:
        examples = ", ".join(ascii(name) for name in names[:MAX_PRINTED_NAMES])
        print(f"{title}: {examples}; all {len(names)} are listed in {path}")
