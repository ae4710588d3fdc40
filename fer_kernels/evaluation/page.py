"""Render the evaluation report as a self-contained HTML page."""

from importlib.resources import files
from typing import Any

import jinja2
import numpy as np

from fer_kernels.evaluation.metrics import CALIBRATION_BIN_COUNT, CONFIDENCE_LEVEL
from fer_kernels.inference.drawing import encode_data_uri


def render_page(report: dict[str, Any], misclassified_crops: list[np.ndarray]) -> str:
    """Render the report. The page embeds its images and loads no external resource.

    Args:
        report: The content of `report.json`.
        misclassified_crops: One uint8 RGB crop of shape (H, W, 3) per entry of `report["mistakes"]`.

    Returns:
        The HTML document.
    """
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters["percent"] = _format_percent
    template = environment.from_string(files("fer_kernels.evaluation").joinpath("page.html").read_text("utf-8"))
    return template.render(
        report,
        crop_uris=[encode_data_uri(crop) for crop in misclassified_crops],
        confidence_level=f"{CONFIDENCE_LEVEL:.0%}",
        calibration_bin_count=CALIBRATION_BIN_COUNT,
    )


def _format_percent(fraction: float | None) -> str:
    return "n/a" if fraction is None else f"{fraction:.1%}"
