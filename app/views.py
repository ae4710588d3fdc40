"""Render results as HTML. Class names and file names are untrusted input, so the template escapes every value."""

from collections.abc import Mapping, Sequence
from importlib.resources import files
from typing import NamedTuple

import jinja2
import numpy as np

from fer_kernels.inference import Face
from fer_kernels.inference.drawing import encode_data_uri, get_class_color

PLOT_COLUMN_COUNT = 200
MAX_TRACK_PLOTS = 12

# Maps the index of each frame that contains the face to its probabilities, of shape (num_classes,).
type Track = Mapping[int, np.ndarray]


class _TrackPlot(NamedTuple):
    track_id: int
    dominant_class: str
    svg_paths: list[str]  # one per class


def read_static_file(name: str) -> str:
    """Return the text of the file `name` in the package's `static` directory."""
    return files("fer_kernels.app").joinpath("static", name).read_text("utf-8")


_TEMPLATE = jinja2.Environment(autoescape=True).from_string(
    read_static_file("results.html"), globals={"get_class_color": get_class_color}
)


def _render_macro(name: str, *args: object) -> str:
    return str(getattr(_TEMPLATE.module, name)(*args))


def render_message(text: str) -> str:
    """Return the HTML of a status message with the given `text`."""
    return _render_macro("message", text)


def render_face_cards(faces: Sequence[Face], thumbnails: Sequence[np.ndarray], show_occlusion: bool) -> str:
    """Render a card with a thumbnail and class probabilities for each of the first `len(thumbnails)` faces.

    Args:
        faces: All faces in the image, in descending order of size.
        thumbnails: RGB arrays of shape (H, W, 3) for the faces to show.
        show_occlusion: Whether the thumbnails are occlusion maps, which need a caption.

    Returns:
        The HTML.
    """
    cards = list(zip(faces, map(encode_data_uri, thumbnails), strict=False))
    return _render_macro("face_cards", cards, len(faces), show_occlusion)


def render_track_plots(
    tracks: Mapping[int, Track], classes: Sequence[str], frame_times: Sequence[float], duration_seconds: float
) -> str:
    """Render a stacked plot of class probabilities over time for each of the `MAX_TRACK_PLOTS` longest tracks.

    Args:
        tracks: The tracks by ID.
        classes: The class names, in the model's order.
        frame_times: The timestamp of each frame, in seconds.
        duration_seconds: The length of the time axis.

    Returns:
        The HTML.
    """
    column_times = (np.arange(PLOT_COLUMN_COUNT) + 0.5) / PLOT_COLUMN_COUNT * duration_seconds
    column_frame_indices = (np.searchsorted(frame_times, column_times, side="right") - 1).tolist()
    longest_track_ids = sorted(tracks, key=lambda track_id: -len(tracks[track_id]))[:MAX_TRACK_PLOTS]
    plots = []
    for track_id in sorted(longest_track_ids):
        track = tracks[track_id]
        columns = {x: track[index] for x, index in enumerate(column_frame_indices) if index in track}
        svg_paths = [_build_svg_path(columns, class_index) for class_index in range(len(classes))]
        mean_probabilities = np.mean(list(track.values()), axis=0)
        plots.append(_TrackPlot(track_id, classes[int(mean_probabilities.argmax())], svg_paths))
    return _render_macro("track_plots", plots, len(tracks), classes, PLOT_COLUMN_COUNT, duration_seconds)


def _build_svg_path(columns: Mapping[int, np.ndarray], class_index: int) -> str:
    """Return path data with one rectangle per column, stacked below those of the preceding classes."""
    return "".join(
        f"M{x} {probabilities[:class_index].sum():.3f}h1v{probabilities[class_index]:.3f}h-1z"
        for x, probabilities in columns.items()
    )
