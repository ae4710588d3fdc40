"""Facial expression recognition with kernel layers."""

import os
from typing import TYPE_CHECKING, Any

# These dependencies send telemetry or check for updates by default, and read these variables at import time.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
os.environ["GRADIO_ANALYTICS_ENABLED"] = "False"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

if TYPE_CHECKING:
    from fer_kernels.inference import Face, Recognizer

__all__ = ["Face", "Recognizer"]


def __getattr__(name: str) -> Any:
    """Import the public classes on first use, so that `--help` and `fer_kernels.nn` do not load ONNX Runtime."""
    if name in __all__:
        from fer_kernels import inference

        return getattr(inference, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
