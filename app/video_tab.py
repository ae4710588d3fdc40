"""The video tab."""

import tempfile
from collections import defaultdict
from pathlib import Path

import gradio as gr
import numpy as np

from fer_kernels.inference import Recognizer
from fer_kernels.inference.annotated_video import write_annotated_video
from fer_kernels.inference.formatters import CsvFormatter, build_error_row, build_face_rows
from fer_kernels.media.image import DecodeError
from fer_kernels.media.video import VideoReader

from .registry import ModelRegistry
from .uploads import FilePayload, get_uploaded_path
from .views import render_message, render_track_plots

MAX_CONCURRENT_REQUESTS = 2
UPLOAD_PROMPT = "Upload a video or an animated image."
NO_FACE_MESSAGE = "No face was detected in this video."


def process_video(
    recognizer: Recognizer, input_path: Path, annotated_path: Path, csv_path: Path, progress: gr.Progress
) -> str:
    """Track and classify the faces in a video, and write the annotated video and the CSV file.

    If the video is corrupt or truncated, the outputs contain its decodable frames.

    Args:
        recognizer: The selected model.
        input_path: The video or animated image.
        annotated_path: The annotated video to write. It is not created if no frame can be decoded.
        csv_path: The CSV file to write, in the format of `fer-kernels predict`.
        progress: Called after each frame.

    Returns:
        HTML with the decoding error, if any, and a plot for each track.
    """
    tracks: dict[int, dict[int, np.ndarray]] = defaultdict(dict)
    frame_times: list[float] = []
    formatter = CsvFormatter(recognizer.classes)
    error_html = ""
    with csv_path.open("wb") as csv_file:
        csv_file.write(formatter.header)
        try:
            video = VideoReader(input_path, recognizer.max_megapixels)
            for frame in write_annotated_video(recognizer.stream().run(video), annotated_path, video):
                csv_file.writelines(map(formatter.format_row, build_face_rows(input_path.name, frame.faces, frame)))
                for face in frame.faces:
                    tracks[face.track or 0][frame.index] = np.array(list(face.probabilities.values()), np.float32)
                frame_times.append(frame.time_s)
                progress((frame.index + 1, video.frame_count or None), unit="frames")
        except DecodeError as error:
            csv_file.write(formatter.format_row(build_error_row(input_path.name, error, error.time_s)))
            failed_part = "part of this file" if frame_times else "this file"
            error_html = render_message(f"Cannot process {failed_part}: {error}.")
    if not tracks:
        return error_html or render_message(NO_FACE_MESSAGE)
    return error_html + render_track_plots(tracks, recognizer.classes, frame_times, video.end_time_s)


def build_video_tab(registry: ModelRegistry, model_dropdown: gr.Dropdown, upload_directory: Path) -> None:
    """Add the video tab to the active `gr.Blocks` context.

    Args:
        registry: The available models.
        model_dropdown: The component that selects the model.
        upload_directory: The directory where Gradio stores uploads.
    """

    def handle_upload(
        payload: FilePayload | None,
        model_name: str,
        progress: gr.Progress = gr.Progress(),  # noqa: B008 - Gradio detects the parameter by this default value
    ) -> tuple[gr.Video, gr.DownloadButton, str]:
        hidden_outputs = gr.Video(None, visible=False), gr.DownloadButton(visible=False)
        input_path = get_uploaded_path(payload, upload_directory)
        if input_path is None:
            return *hidden_outputs, render_message(UPLOAD_PROMPT)
        output_directory = Path(tempfile.mkdtemp())
        annotated_path, csv_path = output_directory / "annotated.mp4", output_directory / "expressions.csv"
        html = process_video(registry.get_recognizer(model_name), input_path, annotated_path, csv_path, progress)
        if not annotated_path.exists():
            return *hidden_outputs, html
        return gr.Video(str(annotated_path), visible=True), gr.DownloadButton(value=str(csv_path), visible=True), html

    with gr.Row():
        with gr.Column(scale=3):
            video_input = gr.File(label="Video", elem_id="video")
            video_output = gr.Video(
                show_label=False,
                buttons=["download"],
                interactive=False,
                visible=False,
                elem_id="video-result",
            )
        with gr.Column(scale=2):
            track_plots = gr.HTML(
                render_message(UPLOAD_PROMPT), min_height=90, apply_default_css=False, elem_id="video-tracks"
            )
            download_button = gr.DownloadButton("Download CSV", visible=False)
    gr.on(
        [video_input.change, model_dropdown.change],
        handle_upload,
        [video_input, model_dropdown],
        [video_output, download_button, track_plots],
        preprocess=False,
        trigger_mode="always_last",
        concurrency_limit=MAX_CONCURRENT_REQUESTS,
        api_visibility="private",
    )
