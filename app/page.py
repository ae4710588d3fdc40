"""The page layout: a model dropdown above the webcam, photo and video tabs."""

from pathlib import Path

import gradio as gr

from .photo_tab import build_photo_tab
from .registry import ModelRegistry
from .video_tab import build_video_tab
from .views import read_static_file

HEADER_HTML = """<header class="fer-header"><h1>fer-kernels</h1>
<p>The model classifies facial expressions. It does not measure what a person feels.</p></header>"""
# webcam.js does not use Gradio's events, so it reads the selected model from this attribute.
STORE_MODEL_NAME_JS = "(name) => { document.body.dataset.ferModel = name; }"


def build_theme() -> gr.themes.Base:
    """Return a theme with system fonts, because Gradio's built-in themes download theirs from another host."""
    return gr.themes.Base(
        primary_hue="indigo", font=["system-ui", "sans-serif"], font_mono=["ui-monospace", "monospace"]
    )


def build_page(registry: ModelRegistry, upload_directory: Path) -> gr.Blocks:
    """Build the page and register its event handlers.

    Args:
        registry: The models to list in the dropdown.
        upload_directory: The directory where Gradio stores uploads. The handlers reject any path outside it.

    Returns:
        The page, not yet launched.
    """
    with gr.Blocks(title="fer-kernels", analytics_enabled=False) as page:
        with gr.Row(elem_id="header-row"):
            with gr.Column(scale=3, min_width=300):
                gr.HTML(HEADER_HTML, apply_default_css=False)
            with gr.Column(scale=1, min_width=180):
                model_dropdown = gr.Dropdown(
                    registry.names, value=registry.default_name, label="Model", filterable=False
                )
        with gr.Tab("Webcam"):
            gr.HTML(
                html_template=read_static_file("webcam.html"),
                js_on_load=read_static_file("webcam.js"),
                apply_default_css=False,
            )
        with gr.Tab("Photo"):
            build_photo_tab(registry, model_dropdown, upload_directory)
        with gr.Tab("Video"):
            build_video_tab(registry, model_dropdown, upload_directory)
        model_dropdown.change(None, model_dropdown, js=STORE_MODEL_NAME_JS)
    return page
