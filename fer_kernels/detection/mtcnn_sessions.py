"""Load the MTCNN stages as ONNX Runtime sessions. The graphs are written to the user's cache on first use."""

import functools
import logging
from pathlib import Path

from fer_kernels.detection.mtcnn import MTCNNDetector, MTCNNStages, StageFn
from fer_kernels.files import get_cache_directory, lock_cache_directory, write_atomic
from fer_kernels.onnx_sessions import open_session

logger = logging.getLogger(__name__)

CACHE_VERSION = 3  # increment this when the graphs or their filenames change


def get_default_detector() -> MTCNNDetector:
    """Return the shared detector with facenet-pytorch's weights.

    If the cached graphs are missing or corrupt, this rebuilds them, which imports torch.

    Raises:
        UserError: The cache directory is not writable.
    """
    return _load_detector(get_cache_directory(f"mtcnn-{CACHE_VERSION}"))


@functools.cache
def _load_detector(cache_directory: Path) -> MTCNNDetector:
    stages = _try_load_stages(cache_directory)
    if stages is None:
        with lock_cache_directory(cache_directory):
            stages = _try_load_stages(cache_directory)  # another process may have written them during the wait
            if stages is None:
                _write_graphs(cache_directory)
                stages = _load_stages(cache_directory)
    return MTCNNDetector(stages)


def _write_graphs(cache_directory: Path) -> None:
    logger.info("First run: preparing the face detector.")
    from fer_kernels.detection.mtcnn_export import build_mtcnn_graphs

    for stage_name, graph in build_mtcnn_graphs().items():
        write_atomic(cache_directory / f"{stage_name}.onnx", graph)


def _try_load_stages(cache_directory: Path) -> MTCNNStages | None:
    """Return None if a graph is missing or corrupt."""
    try:
        return _load_stages(cache_directory)
    except Exception:  # ONNX Runtime's exceptions have no common base class
        return None


def _load_stages(cache_directory: Path) -> MTCNNStages:
    return MTCNNStages(*(_load_stage(cache_directory / f"{stage_name}.onnx") for stage_name in MTCNNStages._fields))


def _load_stage(path: Path) -> StageFn:
    session = open_session(path.read_bytes())
    return lambda images: session.run(None, {"images": images})
