"""Validate and count the inputs of a batch run before any output is written."""

import os
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from fer_kernels.errors import UserError
from fer_kernels.inference.annotation import AnnotationDirectory
from fer_kernels.inference.formatters import escape_control_characters
from fer_kernels.inference.inputs import InputFile, InputScanner
from fer_kernels.inference.writer import ResumableWriter
from fer_kernels.media.image import IMAGE_EXTENSIONS, DecodeError
from fer_kernels.media.video import is_video

STILL_IMAGE_EXTENSIONS = IMAGE_EXTENSIONS - {".apng", ".gif", ".png", ".webp"}


@dataclass
class InputSummary:
    """Statistics of the inputs.

    Attributes:
        file_count: The number of input files.
        retained_count: The number of input files whose rows a resumed output retains.
        skipped_counts: The number of skipped directory entries, by reason, before any output is written.
        max_path_length: The length of the longest input path.
        has_videos: Whether any input is a video or an animated image. Files with `STILL_IMAGE_EXTENSIONS` are
            not examined.
    """

    file_count: int = 0
    retained_count: int = 0
    skipped_counts: Counter[str] = field(default_factory=Counter)
    max_path_length: int = 0
    has_videos: bool = False

    def format_skipped_counts(self) -> list[str]:
        """Return one phrase for each reason in `skipped_counts`."""
        return [
            f"skipped, {escape_control_characters(reason)}: {count}" for reason, count in self.skipped_counts.items()
        ]


def validate_inputs(
    scanner: InputScanner, annotation_directory: AnnotationDirectory | None, writer: ResumableWriter | None
) -> InputSummary:
    """Scan the inputs once, and check that no output would overwrite one of them.

    Args:
        scanner: The inputs.
        annotation_directory: Where annotated files will be written, if anywhere.
        writer: The prepared writer, if there is an output file. Each input is added to its `plan`.

    Returns:
        Statistics of the inputs.

    Raises:
        UserError: There are neither input files nor rows to retain, or an output conflicts with an input or an
            existing annotated file.
    """
    plan = None if writer is None else writer.plan
    has_stored_rows = plan is not None and bool(plan.retained_inputs)
    if not has_stored_rows and not any(map(os.path.lexists, scanner.paths)):
        first_path = escape_control_characters(next(iter(scanner.paths), ""))
        raise UserError(f"no such file or directory: {first_path}; check the path")
    summary = InputSummary()
    existing_output = writer.path if writer is not None and writer.path.exists() else None
    for input_file in scanner:
        summary.file_count += 1
        summary.max_path_length = max(summary.max_path_length, len(input_file.path))
        summary.has_videos = summary.has_videos or _is_video_input(input_file)
        if existing_output is not None and not input_file.error and existing_output.samefile(input_file.path):
            raise UserError(f"output file {existing_output} is also an input; choose another path", parameter="output")
        if plan is not None:
            plan.add_input(input_file)
        if plan is not None and plan.is_retained(input_file.path):
            summary.retained_count += 1
        elif annotation_directory is not None:
            annotation_directory.validate_input(input_file)
    summary.skipped_counts = scanner.skipped_counts.copy()
    if summary.file_count == 0 and not has_stored_rows:
        paths = escape_control_characters(", ".join(scanner.paths))
        skipped_text = "".join(f" ({text})" for text in summary.format_skipped_counts())
        raise UserError(f"no images or videos in {paths}{skipped_text}; check the path")
    return summary


def _is_video_input(input_file: InputFile) -> bool:
    if input_file.error or input_file.relative_output_path.suffix.lower() in STILL_IMAGE_EXTENSIONS:
        return False
    try:
        return is_video(Path(input_file.path))
    except DecodeError:  # the file gets its error row later
        return False
