"""The server's side of the webcam tab: one stream of frames for each open page. No frame is stored."""

import threading
import time
from dataclasses import dataclass, field

from fer_kernels.app.registry import ModelRegistry

from fer_kernels.inference import Face
from fer_kernels.inference.stream import FaceStream
from fer_kernels.media.image import open_image

FRAME_MEGAPIXELS = 4
MOST_CAMERAS = 32
IDLE_S = 10


@dataclass
class _Camera:
    stream: FaceStream
    busy: threading.Lock = field(default_factory=threading.Lock)
    used_at: float = 0.0


class WebcamSessions:
    def __init__(self, catalogue: ModelRegistry) -> None:
        self.catalogue = catalogue
        self._cameras: dict[tuple[str, str | None], _Camera] = {}
        self._lock = threading.Lock()

    def feed(self, page: str, model: str | None, frame: bytes) -> list[Face] | None:
        """The faces in a frame, or None if it was dropped. `page` is a secret that the page made up."""
        camera = self._camera(page, model)
        if camera is None or not camera.busy.acquire(blocking=False):
            return None
        try:
            with open_image(frame, FRAME_MEGAPIXELS) as image:
                return camera.stream.feed(image)
        finally:
            camera.busy.release()

    def _camera(self, page: str, model: str | None) -> _Camera | None:
        now = time.monotonic()
        with self._lock:
            self._cameras = {key: camera for key, camera in self._cameras.items() if now - camera.used_at < IDLE_S}
            if (page, model) not in self._cameras and len(self._cameras) < MOST_CAMERAS:
                self._cameras[page, model] = _Camera(self.catalogue[model].stream())
            if camera := self._cameras.get((page, model)):
                camera.used_at = now
            return camera
