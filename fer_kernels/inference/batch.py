"""Predict on many files in parallel, and produce output rows in input order."""

import errno
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import batched
from pathlib import Path
from typing import NamedTuple

from fer_kernels.errors import UserError
from fer_kernels.inference.annotated_video import write_annotated_video
from fer_kernels.inference.annotation import AnnotationDirectory
from fer_kernels.inference.drawing import draw_faces
from fer_kernels.inference.fingerprint import Fingerprint
from fer_kernels.inference.formatters import Row, build_error_row, build_face_rows
from fer_kernels.inference.inputs import InputFile
from fer_kernels.inference.model import FaceCrop
from fer_kernels.inference.recognizer import Recognizer
from fer_kernels.inference.results import Face, Frame
from fer_kernels.media.image import DecodeError
from fer_kernels.media.pyramid import ImagePyramid
from fer_kernels.media.video import VideoReader, is_video
from fer_kernels.parallel import get_cpu_count, ordered_map

IMAGES_PER_BATCH = 4  # images whose faces are classified in one call
MIN_BATCHES_PER_CPU = 4  # with fewer inputs, batching would leave CPUs idle
JPEG_QUALITY = 92
PNG_COMPRESS_LEVEL = 3
# Errors in writing an annotated file that are caused by its name, and do not affect the other inputs.
FILENAME_ERRNOS = errno.ENAMETOOLONG, errno.EEXIST, errno.EISDIR, errno.ENOTDIR, errno.EILSEQ, errno.EINVAL

# The rows of one input: one list for an image, or one list per frame for a video.
RowGroups = Iterable[list[Row]]


class InputResult(NamedTuple):
    """The result of one input.

    Attributes:
        path: The input's path.
        fingerprint: The file before it was decoded, if that was requested and the file is readable.
        row_groups: Its rows. A video is decoded as they are consumed.
    """

    path: str
    fingerprint: Fingerprint | None
    row_groups: RowGroups


@dataclass
class BatchPredictor:
    """Runs a `Recognizer` on image and video files. Any exception that one file causes becomes its error row.

    Attributes:
        recognizer: The model and the detection settings.
        cropped: Treat each image or frame as one cropped face.
        smooth: Smooth the probabilities of each track in a video.
        annotation_directory: Where to write annotated files, or None to write none.
        format_error: Converts an error to the text of the `error` column.
        compute_fingerprints: Compute `InputResult.fingerprint`.
    """

    recognizer: Recognizer
    cropped: bool = False
    smooth: bool = True
    annotation_directory: AnnotationDirectory | None = None
    format_error: Callable[[DecodeError], str] = str
    compute_fingerprints: bool = False

    def predict_files(self, input_files: Iterable[InputFile], file_count: int) -> Generator[InputResult]:
        """Predict on each file, and write its annotated file if there is an annotation directory.

        Args:
            input_files: The files. They are consumed lazily.
            file_count: The approximate number of files, which determines the batch size.

        Yields:
            The result of each file, in input order. Closing the generator deletes an unfinished annotated video.

        Raises:
            OSError: The annotation directory cannot be written, for example because the disk is full.
        """
        if self.annotation_directory is not None:
            self.annotation_directory.create()
        use_batches = file_count >= MIN_BATCHES_PER_CPU * IMAGES_PER_BATCH * get_cpu_count()
        batch_size = IMAGES_PER_BATCH if use_batches else 1
        for batch_results in ordered_map(self._predict_batch, batched(input_files, batch_size, strict=False)):
            for result in batch_results:
                try:
                    yield result
                finally:
                    if isinstance(result.row_groups, Generator):
                        result.row_groups.close()

    def _predict_batch(self, input_files: tuple[InputFile, ...]) -> list[InputResult]:
        fingerprints = [self._compute_fingerprint(input_file) for input_file in input_files]
        detections = [self._detect_or_open_video(input_file) for input_file in input_files]
        face_crops = [face_crop for detection in detections if isinstance(detection, list) for face_crop in detection]
        batch_faces = None
        with suppress(Exception):  # each image is then classified separately, to attribute the exception
            batch_faces = iter(self.recognizer.model.classify_crops(face_crops))
        results = []
        for input_file, fingerprint, detection in zip(input_files, fingerprints, detections, strict=True):
            if isinstance(detection, list):
                row_groups: RowGroups = [self._finish_image(input_file, detection, batch_faces)]
            else:
                row_groups = detection
            results.append(InputResult(input_file.path, fingerprint, row_groups))
        return results

    def _compute_fingerprint(self, input_file: InputFile) -> Fingerprint | None:
        if not self.compute_fingerprints or input_file.error:
            return None
        return Fingerprint.from_file(Path(input_file.path))

    def _detect_or_open_video(self, input_file: InputFile) -> list[FaceCrop] | Iterator[list[Row]]:
        """Return a list of face crops for an image, or an iterator of row groups for a video or an error."""
        path = Path(input_file.path)
        max_megapixels = self.recognizer.max_megapixels
        try:
            if input_file.error:
                raise DecodeError(input_file.error)
            if is_video(path, max_megapixels):
                return self._iter_video_rows(input_file)
            return self.recognizer.detect_and_crop(ImagePyramid(path, max_megapixels), self.cropped)
        except Exception as error:
            return iter([self._build_error_rows(input_file, error)])

    def _finish_image(
        self, input_file: InputFile, face_crops: list[FaceCrop], batch_faces: Iterator[Face] | None
    ) -> list[Row]:
        """Take the image's faces from `batch_faces`, write the annotated image if requested, and return the rows."""
        try:
            if batch_faces is None:
                faces = self.recognizer.model.classify_crops(face_crops)
            else:
                faces = [next(batch_faces) for _ in face_crops]
            if self.annotation_directory is None:
                return build_face_rows(input_file.path, faces)
            image = draw_faces(ImagePyramid(input_file.path, self.recognizer.max_megapixels).get_level(0), faces)
        except Exception as error:
            return self._build_error_rows(input_file, error)
        try:
            with self.annotation_directory.stage_output(input_file, is_video=False) as temporary_path:
                image.save(temporary_path, quality=JPEG_QUALITY, compress_level=PNG_COMPRESS_LEVEL)
        except Exception as error:
            return self._build_error_rows(input_file, _convert_annotation_error(error))
        return build_face_rows(input_file.path, faces)

    def _iter_video_rows(self, input_file: InputFile) -> Iterator[list[Row]]:
        try:
            video = VideoReader(Path(input_file.path), self.recognizer.max_megapixels)
        except Exception as error:
            yield self._build_error_rows(input_file, error)
            return
        frames = self._predict_frames(video)
        if self.annotation_directory is not None:
            frames = _annotate_frames(frames, video, input_file, self.annotation_directory)
        try:
            with closing(frames):
                for frame in frames:
                    yield build_face_rows(input_file.path, frame.faces, frame)
        except DecodeError as error:
            yield self._build_error_rows(input_file, error)

    def _predict_frames(self, video: VideoReader) -> Generator[Frame]:
        """Yield the frames with their faces, and raise any exception as a `DecodeError`."""
        try:
            yield from self.recognizer.stream(self.smooth, self.cropped).run(video)
        except DecodeError:
            raise
        except Exception as error:
            raise _convert_input_error(error) from error

    def _build_error_rows(self, input_file: InputFile, error: Exception) -> list[Row]:
        decode_error = _convert_input_error(error)
        return [build_error_row(input_file.path, self.format_error(decode_error), decode_error.time_s)]


def _annotate_frames(
    frames: Iterable[Frame], video: VideoReader, input_file: InputFile, annotation_directory: AnnotationDirectory
) -> Generator[Frame]:
    """Yield `frames` while writing the annotated video. A damaged video's decodable frames are written too."""
    decode_error = None
    try:
        with annotation_directory.stage_output(input_file, is_video=True) as temporary_path:
            try:
                yield from write_annotated_video(frames, temporary_path, video)
            except DecodeError as error:
                if not temporary_path.exists():
                    raise
                decode_error = error
    except DecodeError:
        raise
    except Exception as error:
        raise _convert_annotation_error(error) from error
    if decode_error is not None:
        raise decode_error


def _convert_input_error(error: Exception) -> DecodeError:
    if isinstance(error, DecodeError):
        return error
    if isinstance(error, UserError):
        return DecodeError(str(error), parameter=error.parameter)
    return DecodeError(f"cannot process the file ({type(error).__name__}: {error})")


def _convert_annotation_error(error: Exception) -> DecodeError:
    """Return the error of an input whose annotated file failed, or raise `error` if the directory is unwritable."""
    if isinstance(error, OSError) and error.errno is not None and error.errno not in FILENAME_ERRNOS:
        raise error
    return DecodeError(f"cannot write the annotated file ({getattr(error, 'strerror', None) or error})")
