"""The photo tab, and the `/predict` endpoint for `gradio_client`."""

import shutil
import tempfile
from pathlib import Path
from typing import Any

import gradio as gr
from PIL import Image

from fer_kernels.errors import UserError
from fer_kernels.inference import Recognizer
from fer_kernels.inference.drawing import draw_faces, sample_photo
from fer_kernels.inference.occlusion import compute_occlusion_map, render_heatmap
from fer_kernels.media.pyramid import ImagePyramid

from .registry import ModelRegistry
from .routes import serialize_faces
from .uploads import FilePayload, get_uploaded_path
from .views import render_face_cards, render_message

MAX_FACE_CARDS = 24
MAX_DISPLAY_SIZE = 1600  # pixels, on the longer side of the annotated image
MAX_CONCURRENT_REQUESTS = 2
UPLOAD_PROMPT = "Upload, paste or take a photo, or use the example."
NO_FACE_MESSAGE = "No face was detected. Try a photo with a larger, frontal face."


def copy_example_photo() -> str:
    """Copy the sample photo into the temporary directory, which Gradio is allowed to serve, and return its path."""
    return str(shutil.copyfile(sample_photo(), Path(tempfile.mkdtemp()) / "example.jpg"))


def process_photo(recognizer: Recognizer, path: Path, show_occlusion: bool) -> tuple[Image.Image | None, str]:
    """Detect and classify the faces in a photo, and render the results.

    Args:
        recognizer: The selected model.
        path: The image file.
        show_occlusion: Whether to overlay an occlusion map on each face crop.

    Returns:
        The annotated image, or None if no face was detected, and the HTML to show below it.

    Raises:
        UserError: If the file cannot be decoded or exceeds `recognizer.max_megapixels`.
    """
    pyramid = ImagePyramid(path, recognizer.max_megapixels)
    face_crops = recognizer.detect_and_crop(pyramid)
    faces = recognizer.model.classify_crops(face_crops)
    if not faces:
        return None, render_message(NO_FACE_MESSAGE)
    annotated_image = draw_faces(pyramid.get_level(0), faces, numbered=True)
    annotated_image.thumbnail((MAX_DISPLAY_SIZE, MAX_DISPLAY_SIZE), Image.Resampling.BILINEAR)
    thumbnails = [face_crop.crop for face_crop in face_crops[:MAX_FACE_CARDS]]
    if show_occlusion:
        thumbnails = [render_heatmap(crop, compute_occlusion_map(recognizer.model, crop)) for crop in thumbnails]
    return annotated_image, render_face_cards(faces, thumbnails, show_occlusion)


def build_photo_tab(registry: ModelRegistry, model_dropdown: gr.Dropdown, upload_directory: Path) -> None:
    """Add the photo tab and the `/predict` endpoint to the active `gr.Blocks` context.

    Args:
        registry: The available models.
        model_dropdown: The component that selects the model.
        upload_directory: The directory where Gradio stores uploads.
    """

    def handle_upload(payload: FilePayload | None, model_name: str, show_occlusion: bool) -> tuple[gr.Image, str]:
        hidden_image = gr.Image(None, visible=False)
        path = get_uploaded_path(payload, upload_directory)
        if path is None:
            return hidden_image, render_message(UPLOAD_PROMPT)
        recognizer = registry.get_recognizer(model_name)
        try:
            annotated_image, html = process_photo(recognizer, path, show_occlusion)
        except UserError as error:
            return hidden_image, render_message(f"Cannot process this file: {error}.")
        return gr.Image(annotated_image, visible=annotated_image is not None), html

    # Gradio publishes the parameter names and the docstring as the endpoint's API.
    def predict(image: FilePayload | None, model: str | None = None) -> dict[str, Any]:
        """Detect and classify the faces in a photo, and return them in descending order of size."""
        try:
            path = get_uploaded_path(image, upload_directory)
            if path is None:
                raise UserError("image is missing; upload an image file")
            return serialize_faces(registry.get_recognizer(model).predict(path))
        except UserError as error:
            raise gr.Error(str(error), print_exception=False) from None

    with gr.Row():
        with gr.Column(scale=2):
            photo_input = gr.Image(
                label="Photo", sources=["upload", "clipboard", "webcam"], height=320, buttons=[], elem_id="photo"
            )
            example_button = gr.Button("Use the example")
            occlusion_checkbox = gr.Checkbox(label="Show occlusion maps")
        with gr.Column(scale=3):
            photo_output = gr.Image(
                format="jpeg",
                show_label=False,
                buttons=["download", "fullscreen"],
                visible=False,
                interactive=False,
                elem_id="photo-result",
            )
            face_cards = gr.HTML(render_message(UPLOAD_PROMPT), apply_default_css=False, elem_id="photo-faces")
    example_button.click(copy_example_photo, None, photo_input, api_visibility="private")
    gr.on(
        [photo_input.change, model_dropdown.change, occlusion_checkbox.change],
        handle_upload,
        [photo_input, model_dropdown, occlusion_checkbox],
        [photo_output, face_cards],
        preprocess=False,
        trigger_mode="always_last",
        concurrency_limit=MAX_CONCURRENT_REQUESTS,
        api_visibility="private",
    )
    gr.Button(visible=False).click(
        predict,
        [photo_input, model_dropdown],
        gr.JSON(visible=False),
        preprocess=False,
        api_name="predict",
        concurrency_limit=MAX_CONCURRENT_REQUESTS,
    )
