"""`fer-kernels predict`."""

import os
import sys
import time
from argparse import Namespace
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, nullcontext
from pathlib import Path
from typing import Any

from fer_kernels.cli.errors import format_error
from fer_kernels.cli.process import enable_ffmpeg_error_log
from fer_kernels.cli.progress import ProgressCallback, show_progress
from fer_kernels.detection.mtcnn_sessions import get_default_detector
from fer_kernels.errors import UserError
from fer_kernels.inference.annotation import AnnotationDirectory
from fer_kernels.inference.batch import BatchPredictor, InputResult, RowGroups
from fer_kernels.inference.drawing import sample_photo
from fer_kernels.inference.formatters import Row, TableFormatter
from fer_kernels.inference.input_validation import InputSummary, validate_inputs
from fer_kernels.inference.inputs import InputFile, InputScanner
from fer_kernels.inference.recognizer import Recognizer
from fer_kernels.inference.writer import ResumableWriter


def run_command(options: Namespace) -> int:
    """Predict on the input paths, write the rows to a file or stdout, and print a summary to stderr.

    Args:
        options: The parsed command line.

    Returns:
        The exit status: 0 if no input failed, 1 if some failed, and 2 if all failed.

    Raises:
        UserError: An option is invalid, or an output cannot be written.
    """
    start_time = time.perf_counter()
    paths = list(options.paths)
    if options.sample:
        paths.append(str(sample_photo()))
    _validate_arguments(paths, options)
    recognizer = Recognizer(options.model, options.min_face, options.max_megapixels)

    writer = None
    if options.output is not None:
        settings = _collect_resume_settings(paths, options, recognizer)
        writer = ResumableWriter(options.output, recognizer.classes, settings)
    with writer or nullcontext():
        if writer is not None:
            _prepare_writer(writer, options)
        annotation_directory = None
        if options.annotate is not None:
            run_id = None if writer is None else writer.run_id
            annotation_directory = AnnotationDirectory(options.annotate, options.overwrite, run_id)
        scanner = InputScanner(paths)
        summary = validate_inputs(scanner, annotation_directory, writer)
        if recognizer.uses_detector(options.cropped):
            get_default_detector()  # load it now, so that a cache error occurs before any output is written

        predictor = BatchPredictor(
            recognizer,
            options.cropped,
            smooth=not options.no_smooth,
            annotation_directory=annotation_directory,
            format_error=format_error,
            compute_fingerprints=writer is not None,
        )
        with enable_ffmpeg_error_log() if summary.has_videos else nullcontext():  # still images do not load FFmpeg
            if writer is None:
                status_counts = _predict_to_stdout(predictor, scanner, summary)
            else:
                status_counts = _predict_to_file(predictor, scanner, summary, writer)

    missing_count = 0 if writer is None else writer.missing_input_count
    elapsed_s = time.perf_counter() - start_time
    print(_format_summary(summary, status_counts, missing_count, elapsed_s), file=sys.stderr)
    return _get_exit_status(status_counts)


def _validate_arguments(paths: list[str], options: Namespace) -> None:
    if not paths:
        raise UserError("no input paths; pass an image, a video or a directory, or use --sample")
    if options.resume and options.output is None:
        raise UserError("--resume requires an output file; specify it with -o")


def _collect_resume_settings(paths: list[str], options: Namespace, recognizer: Recognizer) -> dict[str, Any]:
    """Return everything that the rows depend on. The keys are stored in `.NAME.resume`, and must not change."""
    return {
        "model": recognizer.model.compute_sha256(),
        "paths": [[path, str(Path(path).absolute())] for path in paths],
        "--annotate": None if options.annotate is None else os.path.realpath(options.annotate),
        "--cropped": options.cropped,
        "--min-face": options.min_face,
        "--max-megapixels": options.max_megapixels,
        "--no-smooth": options.no_smooth,
    }


def _prepare_writer(writer: ResumableWriter, options: Namespace) -> None:
    if writer.path.exists() and not (options.resume or options.overwrite):  # the writer's error names only one option
        raise UserError(f"{writer.path} already exists; pass --resume to continue it, or --overwrite to replace it")
    writer.prepare(options.resume, options.overwrite)


def _predict_to_file(
    predictor: BatchPredictor, scanner: InputScanner, summary: InputSummary, writer: ResumableWriter
) -> Counter[str]:
    writer.start()
    plan = writer.plan
    pending_files = (input_file for input_file in scanner if plan is None or not plan.is_retained(input_file.path))
    pending_count = summary.file_count - summary.retained_count
    with show_progress(pending_count, enabled=True) as update_progress:
        status_counts = _write_results(predictor, pending_files, summary, writer.write_result, update_progress)
    writer.finish()
    return status_counts + writer.retained_status_counts


def _predict_to_stdout(predictor: BatchPredictor, scanner: InputScanner, summary: InputSummary) -> Counter[str]:
    table = TableFormatter(summary.max_path_length, predictor.recognizer.classes, show_frames=summary.has_videos)

    def print_result(result: InputResult) -> None:
        for rows in result.row_groups:
            print(*map(table.format_row, rows), sep="\n", flush=True)

    print(table.header)
    with show_progress(summary.file_count, enabled=not sys.stdout.isatty()) as update_progress:
        return _write_results(predictor, scanner, summary, print_result, update_progress)


def _write_results(
    predictor: BatchPredictor,
    input_files: Iterable[InputFile],
    summary: InputSummary,
    write_result: Callable[[InputResult], None],
    update_progress: ProgressCallback,
) -> Counter[str]:
    """Predict on the files, write each result as it is produced, and return the number of rows of each status."""
    status_counts: Counter[str] = Counter()

    def count_rows(row_groups: RowGroups, finished_count: int) -> Iterator[list[Row]]:
        for rows in row_groups:
            status_counts.update(row["status"] for row in rows)
            update_progress(finished_count, rows[0].get("frame"))
            yield rows

    with closing(predictor.predict_files(input_files, summary.file_count)) as results:
        for index, result in enumerate(results):
            write_result(result._replace(row_groups=count_rows(result.row_groups, index)))
            update_progress(index + 1, None)
    return status_counts


def _format_summary(summary: InputSummary, status_counts: Counter[str], missing_count: int, elapsed_s: float) -> str:
    fields = [
        f"Files: {summary.file_count}",
        f"faces: {status_counts['ok']}",
        f"images or frames with no face: {status_counts['no_face']}",
        f"errors: {status_counts['error']}",
        *summary.format_skipped_counts(),
    ]
    if missing_count:
        fields.append(f"missing files whose rows were kept: {missing_count}")
    return f"{'; '.join(fields)}. Took {elapsed_s:.1f} s."


def _get_exit_status(status_counts: Counter[str]) -> int:
    if status_counts["error"] == 0:
        return 0
    if status_counts["ok"] or status_counts["no_face"]:
        return 1
    return 2
