"""The `/faces` and `/frame` routes, which take an encoded image as the request body and respond with JSON.

The webcam tab does not use Gradio's streaming, which encodes frames as text and queues them when the server is slow.
"""

from collections.abc import Callable, Mapping
from http import HTTPStatus
from typing import Any

from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.routing import Route

from fer_kernels.errors import UserError
from fer_kernels.inference import Face
from fer_kernels.inference.drawing import get_class_color

from .registry import ModelRegistry
from .webcam_sessions import WebcamSessions

BYTES_PER_MB = 2**20
MAX_FRAME_BYTES = 4 * BYTES_PER_MB
MIN_SESSION_ID_LENGTH = 16
MAX_SESSION_ID_LENGTH = 64

# Takes the query parameters and the request body. Returns the response content, or None if the server is busy.
type Handler = Callable[[Mapping[str, str], bytes], dict[str, Any] | None]


def serialize_faces(faces: list[Face]) -> dict[str, Any]:
    """Return the response content `{"faces": [...]}`, with `Face.to_dict()` for each face."""
    return {"faces": [face.to_dict() for face in faces]}


def build_routes(registry: ModelRegistry, max_upload_bytes: int) -> list[Route]:
    """Build the routes to add to Gradio's application.

    Args:
        registry: The available models.
        max_upload_bytes: The maximum size of a request body for `/faces`.

    Returns:
        `POST /faces`, for a single image, and `POST /frame`, for the next frame of a webcam session.
    """
    sessions = WebcamSessions(registry)

    def handle_image(query: Mapping[str, str], body: bytes) -> dict[str, Any]:
        return serialize_faces(registry.get_recognizer(query.get("model")).predict(body))

    def handle_frame(query: Mapping[str, str], body: bytes) -> dict[str, Any] | None:
        session_id, model_name = query.get("session_id", ""), query.get("model")
        if not MIN_SESSION_ID_LENGTH <= len(session_id) <= MAX_SESSION_ID_LENGTH:
            raise UserError(
                f"session_id must be a random string of {MIN_SESSION_ID_LENGTH} to {MAX_SESSION_ID_LENGTH} "
                f"characters, got {len(session_id)}"
            )
        faces = sessions.process_frame(session_id, model_name, body)
        if faces is None:
            return None
        class_names = registry.get_recognizer(model_name).classes
        classes = [{"name": name, "color": get_class_color(index)} for index, name in enumerate(class_names)]
        return serialize_faces(faces) | {"classes": classes}

    return [
        _build_route("/faces", handle_image, max_upload_bytes),
        _build_route("/frame", handle_frame, MAX_FRAME_BYTES),
    ]


def _build_route(path: str, handler: Handler, max_bytes: int) -> Route:
    """Wrap a blocking handler with authentication, a limit on the body size, and error responses."""

    async def handle_request(request: Request) -> JSONResponse:
        if not await _is_authenticated(request):
            return _build_error_response(HTTPStatus.UNAUTHORIZED, "authentication required; log in at /login")
        try:
            body = await _read_body(request, max_bytes)
            if body is None:
                message = f"request body exceeds the limit of {max_bytes / BYTES_PER_MB:g} MB"
                return _build_error_response(HTTPStatus.CONTENT_TOO_LARGE, message)
            content = await run_in_threadpool(handler, request.query_params, body)
        except (UserError, ClientDisconnect) as error:
            return _build_error_response(HTTPStatus.BAD_REQUEST, str(error))
        if content is None:
            return _build_error_response(HTTPStatus.TOO_MANY_REQUESTS, "the server is busy")
        return JSONResponse(content)

    return Route(path, handle_request, methods=["POST"])


async def _read_body(request: Request, max_bytes: int) -> bytes | None:
    """Return the request body, or None as soon as it is known to exceed `max_bytes`."""
    if int(request.headers.get("content-length", 0)) > max_bytes:
        return None
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > max_bytes:
            return None
    return bytes(body)


async def _is_authenticated(request: Request) -> bool:
    """Return whether authentication is disabled or the request has a valid login cookie.

    Gradio has no documented way to apply its login to an added route. This is the only call to its undocumented
    `App.is_authenticated`, and the authentication tests in `tests/app/test_server.py` fail if that method changes.
    """
    return await request.app.is_authenticated(request)


def _build_error_response(status: HTTPStatus, message: str) -> JSONResponse:
    return JSONResponse({"error": message}, status)
