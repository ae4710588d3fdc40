"""A script for test_global_state.py: record the process-wide settings before and after each use of the library.

It reads image.jpg and video.mp4 from the working directory, and writes snapshots.json.
"""

import importlib
import json
import logging
import pkgutil
import sys
import warnings
from importlib.machinery import PathFinder, SourceFileLoader
from pathlib import Path

# Dependencies add warning filters when they are imported, which can happen during any stage.
dependency_warning_filters = set()


class FilterRecordingLoader(SourceFileLoader):
    """Records the warning filters that importing a module adds."""

    def exec_module(self, module):
        previous_filters = set(warnings.filters)
        try:
            super().exec_module(module)
        finally:
            dependency_warning_filters.update(set(warnings.filters) - previous_filters)


class DependencyFinder(PathFinder):
    """Loads every source module outside fer_kernels with `FilterRecordingLoader`."""

    @classmethod
    def find_spec(cls, name, path=None, target=None):
        spec = super().find_spec(name, path, target)
        if spec is not None and isinstance(spec.loader, SourceFileLoader) and name.split(".")[0] != "fer_kernels":
            spec.loader = FilterRecordingLoader(name, spec.origin)
        return spec


def set_nondefault_settings():
    """Change the settings, so that a reset to the default value is also detected."""
    import av
    import cv2
    from PIL import Image

    Image.MAX_IMAGE_PIXELS = 50_000_000
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_ERROR)
    cv2.setNumThreads(3)
    av.logging.set_level(av.logging.FATAL)
    logging.disable(logging.DEBUG)


def take_snapshot():
    import av
    import cv2
    from PIL import Image

    return {
        "pillow_max_image_pixels": Image.MAX_IMAGE_PIXELS,
        "warning_filters": [repr(entry) for entry in warnings.filters if entry not in dependency_warning_filters],
        "opencv_log_level": cv2.utils.logging.getLogLevel(),
        "opencv_thread_count": cv2.getNumThreads(),
        "ffmpeg_log_level": av.logging.get_level(),
        "logging_disable_level": logging.root.manager.disable,
        "flushes_denormals": sys.float_info.min / 2 == 0,
    }


def import_modules():
    import fer_kernels

    importlib.import_module("fer_kernels.app.server")  # walk_packages does not find app/ in an editable install
    for module in pkgutil.walk_packages(fer_kernels.__path__, "fer_kernels."):
        importlib.import_module(module.name)


def predict_image():
    from fer_kernels import Recognizer

    assert len(Recognizer().predict("image.jpg")) == 1


def predict_video():
    from fer_kernels import Recognizer

    assert len(list(Recognizer().predict_video("video.mp4"))) > 1


def export_checkpoint():
    from fer_kernels.training.checkpoints import LoadedCheckpoint
    from fer_kernels.training.export import export_model
    from fer_kernels.training.network_factory import build_network

    checkpoint = LoadedCheckpoint.open(str(Path(__file__).parent / "data/format_v1/weights.ckpt"))
    export_model(build_network(checkpoint), checkpoint.info, Path("model.onnx"))
    assert Path("model.onnx").exists()


def main():
    sys.meta_path[sys.meta_path.index(PathFinder)] = DependencyFinder
    set_nondefault_settings()
    snapshots = {}
    for run_stage in (import_modules, predict_image, predict_video, export_checkpoint):
        snapshot_before = take_snapshot()
        run_stage()
        snapshots[run_stage.__name__] = snapshot_before, take_snapshot()
    Path("snapshots.json").write_text(json.dumps(snapshots))


if __name__ == "__main__":
    main()
