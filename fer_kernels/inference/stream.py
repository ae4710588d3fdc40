"""Track and classify faces through a sequence of frames."""

import math
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import cv2
import numpy as np

from fer_kernels.detection.mtcnn import Detection, MTCNNDetector
from fer_kernels.detection.tracking import Tracker
from fer_kernels.inference.model import FaceCrop, OnnxClassifier
from fer_kernels.inference.results import Face, Frame
from fer_kernels.media.pyramid import ImagePyramid, ImageSource
from fer_kernels.parallel import ordered_map

DETECTION_INTERVAL = 3  # frames between full-frame detections
SCENE_CHANGE_THRESHOLD = 35  # the mean absolute difference between consecutive thumbnails, out of 255
THUMBNAIL_SIZE = (16, 16)
THUMBNAIL_SAMPLING_SIZE = (64, 64)  # subsampling to this size first avoids averaging every pixel of the frame
SMOOTHING_TIME_CONSTANT_SECONDS = 0.2
MIN_FRAME_INTERVAL_SECONDS = 1e-3  # used for smoothing if the timestamps do not increase


@dataclass
class _FrameState:
    """A frame and the results of the pipeline stages that have processed it."""

    index: int
    time_s: float
    image: ImagePyramid
    is_scene_change: bool
    size_ratio: tuple[float, float] | None  # width and height relative to the previous frame, if they changed
    detections: list[Detection] | None = None
    crops_by_track: dict[int, FaceCrop] = field(default_factory=dict)
    probabilities: Iterable[np.ndarray] = ()


class FaceStream:
    """The tracking and smoothing state of one frame sequence. Create it with `Recognizer.stream`. Not thread-safe.

    Args:
        model: The expression classifier.
        detector: The face detector, or None to treat each frame as one cropped face.
        min_face: The minimum face size in pixels, or None for the detector's default.
        smooth: Apply an exponential moving average to the probabilities of each track.
        max_megapixels: The size limit of a frame that is passed as a file.
    """

    def __init__(
        self,
        model: OnnxClassifier,
        detector: MTCNNDetector | None,
        min_face: float | None,
        smooth: bool,
        max_megapixels: float,
    ) -> None:
        self.model = model
        self.smooth = smooth
        self.max_megapixels = max_megapixels
        self._tracker = None if detector is None else Tracker(detector, min_face)
        self._frame_count = 0
        self._previous_size: tuple[int, int] | None = None
        self._previous_thumbnail: np.ndarray | None = None
        self._previous_probabilities: dict[int, np.ndarray] = {}
        self._previous_time_s = 0.0

    def feed(self, image: ImageSource, time_s: float | None = None) -> list[Face]:
        """Process the next frame.

        Args:
            image: The frame, in any form that `Recognizer.predict` accepts.
            time_s: The timestamp in seconds, which smoothing and track timeouts use. The default is
                `time.monotonic()`.

        Returns:
            The faces, ordered by track ID.

        Raises:
            UserError: The image cannot be decoded, or has an unsupported type.
        """
        if time_s is None:
            time_s = time.monotonic()
        state = self._load_frame(time_s, image)
        state = self._detect_faces(state)
        state = self._track_faces(state)
        state = self._classify_faces(state)
        return self._build_frame(state).faces

    def run(self, frames: Iterable[tuple[float, np.ndarray]]) -> Iterator[Frame]:
        """Process a sequence of frames, running detection and classification on several frames concurrently.

        Args:
            frames: Pairs of a timestamp in seconds and an RGB array of shape (H, W, 3).

        Yields:
            Each frame with its faces, in order. If `frames` raises, the preceding frames are yielded first.
        """
        read_error: Exception | None = None

        def load_frames() -> Iterator[_FrameState]:
            nonlocal read_error
            try:
                for time_s, image in frames:
                    yield self._load_frame(time_s, image)
            except Exception as error:  # deferred until the frames in the pipeline are finished
                read_error = error

        detected_frames = ordered_map(self._detect_faces, load_frames(), prefetch_factor=DETECTION_INTERVAL)
        tracked_frames = map(self._track_faces, detected_frames)
        classified_frames = ordered_map(self._classify_faces, tracked_frames, prefetch_factor=1)
        yield from map(self._build_frame, classified_frames)
        if read_error is not None:
            raise read_error

    def _load_frame(self, time_s: float, source: ImageSource) -> _FrameState:
        image = ImagePyramid(source, self.max_megapixels)
        size_ratio = self._detect_size_change(image)
        state = _FrameState(self._frame_count, time_s, image, self._detect_scene_change(image), size_ratio)
        self._frame_count += 1
        return state

    def _detect_size_change(self, image: ImagePyramid) -> tuple[float, float] | None:
        """Return the width and height of `image` relative to the previous frame, or None if they are unchanged."""
        height, width = image.get_level(0).shape[:2]
        previous_size, self._previous_size = self._previous_size, (width, height)
        if previous_size is None or previous_size == (width, height):
            return None
        return width / previous_size[0], height / previous_size[1]

    def _detect_scene_change(self, image: ImagePyramid) -> bool:
        """Compare `image` with the previous frame. The first frame counts as a scene change."""
        subsampled = cv2.resize(image.get_level(0), THUMBNAIL_SAMPLING_SIZE)
        thumbnail = cv2.resize(subsampled, THUMBNAIL_SIZE, interpolation=cv2.INTER_AREA)
        previous_thumbnail, self._previous_thumbnail = self._previous_thumbnail, thumbnail
        if previous_thumbnail is None:
            return True
        return bool(cv2.absdiff(thumbnail, previous_thumbnail).mean() > SCENE_CHANGE_THRESHOLD)

    def _detect_faces(self, state: _FrameState) -> _FrameState:
        has_changed = state.is_scene_change or state.size_ratio is not None
        if self._tracker is not None and (has_changed or state.index % DETECTION_INTERVAL == 0):
            state.detections = self._tracker.detect(state.image)
        return state

    def _track_faces(self, state: _FrameState) -> _FrameState:
        if self._tracker is None:
            state.crops_by_track = {0: self.model.crop_face(state.image)}
            return state
        if state.is_scene_change:
            self._tracker.reset()
        elif state.size_ratio is not None:
            self._tracker.scale_tracks(*state.size_ratio)
        for track_id, detection in self._tracker.update(state.image, state.time_s, state.detections).items():
            state.crops_by_track[track_id] = self.model.crop_face(state.image, detection)
        return state

    def _classify_faces(self, state: _FrameState) -> _FrameState:
        crops = [face_crop.crop for face_crop in state.crops_by_track.values()]
        state.probabilities = self.model.predict_probabilities(crops)
        return state

    def _build_frame(self, state: _FrameState) -> Frame:
        probabilities_by_track = dict(zip(state.crops_by_track, state.probabilities, strict=True))
        if self.smooth and not state.is_scene_change:
            probabilities_by_track = self._smooth_probabilities(probabilities_by_track, state.time_s)
        self._previous_probabilities = probabilities_by_track
        self._previous_time_s = state.time_s
        faces = [
            self.model.build_face(state.crops_by_track[track_id], probabilities, track_id)
            for track_id, probabilities in probabilities_by_track.items()
        ]
        return Frame(state.index, state.time_s, faces, state.image.get_level(0))

    def _smooth_probabilities(
        self, probabilities_by_track: dict[int, np.ndarray], time_s: float
    ) -> dict[int, np.ndarray]:
        elapsed_s = max(time_s - self._previous_time_s, MIN_FRAME_INTERVAL_SECONDS)
        decay = math.exp(-elapsed_s / SMOOTHING_TIME_CONSTANT_SECONDS)
        smoothed = {}
        for track_id, current in probabilities_by_track.items():
            previous = self._previous_probabilities.get(track_id, current)
            smoothed[track_id] = current + decay * (previous - current)
        return smoothed
