"""Assign a persistent track ID to each face in a video."""

from dataclasses import dataclass, replace

from fer_kernels.detection.boxes import box_iou
from fer_kernels.detection.mtcnn import Detection, MapFn, MTCNNDetector, stack_boxes, suppress_duplicates
from fer_kernels.media.pyramid import ImagePyramid
from fer_kernels.parallel import parallel_map

MATCH_IOU_THRESHOLD = 0.25  # the minimum IoU at which a box continues a track
STATIC_IOU_THRESHOLD = 0.85  # above this IoU, a track keeps its previous box, which prevents jitter
TRACK_SCORE_THRESHOLD = 0.75  # lower than the threshold for a new face, so that tracks do not flicker
REACQUIRE_SCORE_THRESHOLD = 0.95  # the score that reactivates a lost track without full-frame detection
TRACK_TIMEOUT_SECONDS = 1.0  # how long a lost track keeps its ID
VISIBLE_TRACK_WEIGHT = 2  # in matching, the IoU multiplier that prefers visible tracks to lost ones


@dataclass
class _Track:
    detection: Detection
    last_seen_s: float
    is_visible: bool = True


class Tracker:
    """Tracks known faces with O-Net alone, and starts new tracks from full-frame detections.

    Args:
        detector: The face detector.
        min_face: The minimum face size in pixels, or None for the detector's default.
    """

    def __init__(self, detector: MTCNNDetector, min_face: float | None) -> None:
        self.detector = detector
        self.min_face = min_face
        self._tracks: dict[int, _Track] = {}
        self._next_track_id = 0

    def detect(self, image: ImagePyramid, map_fn: MapFn = map) -> list[Detection]:
        """Run full-frame detection. This uses no track state, so it can run on several frames concurrently."""
        return self.detector.detect(image, self.min_face, map_fn)

    def reset(self) -> None:
        """End all tracks, so that after a scene change a face at the same position gets a new ID."""
        self._tracks.clear()

    def scale_tracks(self, x_scale: float, y_scale: float) -> None:
        """Convert the box of each track to the coordinates of the new frame size."""
        for track in self._tracks.values():
            x1, y1, x2, y2 = track.detection.box
            track.detection = replace(track.detection, box=(x1 * x_scale, y1 * y_scale, x2 * x_scale, y2 * y_scale))

    def update(self, image: ImagePyramid, time_s: float, detections: list[Detection] | None) -> dict[int, Detection]:
        """Advance the tracks by one frame.

        Args:
            image: The frame.
            time_s: The timestamp of the frame, in seconds.
            detections: The result of `detect(image)`, or None if full-frame detection was skipped.

        Returns:
            The visible faces, keyed and ordered by track ID.
        """
        self._tracks = {
            track_id: track
            for track_id, track in self._tracks.items()
            if track.is_visible or time_s - track.last_seen_s <= TRACK_TIMEOUT_SECONDS
        }
        faces = self._match_detections(detections or [])
        unmatched_ids = [track_id for track_id in self._tracks if track_id not in faces]
        faces |= self._refine_tracks(image, unmatched_ids)

        has_lost_track = any(track.is_visible and track_id not in faces for track_id, track in self._tracks.items())
        if has_lost_track and detections is None:
            # Full-frame detection often finds a turned head that O-Net alone misses.
            return self.update(image, time_s, self.detect(image, parallel_map))

        unique_faces = suppress_duplicates(list(faces.values()))
        faces = {
            track_id: face
            for track_id, face in sorted(faces.items())
            if any(face is unique_face for unique_face in unique_faces)
        }
        for track in self._tracks.values():
            track.is_visible = False
        self._tracks |= {track_id: _Track(face, time_s) for track_id, face in faces.items()}
        return faces

    def _match_detections(self, detections: list[Detection]) -> dict[int, Detection]:
        """Match detections to tracks greedily by IoU, and assign new IDs to the remaining detections."""
        track_ids = list(self._tracks)
        track_boxes = stack_boxes([track.detection for track in self._tracks.values()])
        iou_matrix = box_iou(stack_boxes(detections), track_boxes)
        iou_matrix[iou_matrix < MATCH_IOU_THRESHOLD] = 0
        iou_matrix *= [VISIBLE_TRACK_WEIGHT if track.is_visible else 1 for track in self._tracks.values()]
        assigned_ids: dict[int, int] = {}
        while iou_matrix.any():
            detection_index, track_index = divmod(int(iou_matrix.argmax()), len(track_ids))
            assigned_ids[detection_index] = track_ids[track_index]
            iou_matrix[detection_index, :] = 0
            iou_matrix[:, track_index] = 0
        for detection_index in range(len(detections)):
            if detection_index not in assigned_ids:
                assigned_ids[detection_index] = self._next_track_id
                self._next_track_id += 1
        return {track_id: detections[detection_index] for detection_index, track_id in assigned_ids.items()}

    def _refine_tracks(self, image: ImagePyramid, track_ids: list[int]) -> dict[int, Detection]:
        """Run O-Net on the previous box of each track, and return the faces that are still present."""
        previous_boxes = stack_boxes([self._tracks[track_id].detection for track_id in track_ids])
        detections = self.detector.refine_boxes(image, previous_boxes)
        ious = box_iou(previous_boxes, stack_boxes(detections)).diagonal()
        faces = {}
        for track_id, detection, iou in zip(track_ids, detections, ious, strict=True):
            track = self._tracks[track_id]
            score_threshold = TRACK_SCORE_THRESHOLD if track.is_visible else REACQUIRE_SCORE_THRESHOLD
            if detection.score > score_threshold and iou >= MATCH_IOU_THRESHOLD:
                if iou > STATIC_IOU_THRESHOLD:
                    detection = replace(detection, box=track.detection.box)
                faces[track_id] = detection
        return faces
