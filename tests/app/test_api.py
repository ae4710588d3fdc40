"""Test the demo's HTTP API."""

import io
from pathlib import Path

import httpx
import pytest
from gradio_client import Client, handle_file
from synthetic_images import ASTRONAUT, compose_scene

pytestmark = pytest.mark.xdist_group("demo")


def encode_jpeg(image):
    buffer = io.BytesIO()
    image.save(buffer, "JPEG")
    return buffer.getvalue()


@pytest.fixture(scope="module")
def expected_response(recognizer):
    return {"faces": [face.to_dict() for face in recognizer.predict(encode_jpeg(ASTRONAUT))]}


@pytest.fixture(scope="module")
def private_image_path(server):
    """An image on the server's file system that was not uploaded."""
    path = server.private_directory / "private.png"
    ASTRONAUT.save(path)
    return path


def test_server_listens_on_loopback_by_default(server):
    assert httpx.URL(server.url).host == "127.0.0.1"


def test_predict_endpoint_matches_recognizer(server, expected_response):
    Path("face.jpg").write_bytes(encode_jpeg(ASTRONAUT))
    client = Client(server.url, verbose=False)
    assert client.predict(image=handle_file("face.jpg"), model="ferplus", api_name="/predict") == expected_response


@pytest.mark.parametrize("metadata", [{"meta": {"_type": "gradio.FileData"}}, {}], ids=["file_data", "unmarked"])
def test_predict_endpoint_rejects_path_outside_upload_directory(server, private_image_path, metadata):
    content = {"data": [{"path": str(private_image_path), **metadata}, "ferplus"]}
    event_id = httpx.post(f"{server.url}gradio_api/call/predict", json=content).json()["event_id"]
    assert "event: error" in httpx.get(f"{server.url}gradio_api/call/predict/{event_id}").text


def test_file_route_rejects_path_outside_upload_directory(server, private_image_path):
    assert httpx.get(f"{server.url}gradio_api/file={private_image_path}").status_code == 403


def test_faces_route_matches_recognizer(server, expected_response):
    assert httpx.post(f"{server.url}faces?model=ferplus", content=encode_jpeg(ASTRONAUT)).json() == expected_response


def test_faces_route_rejects_invalid_image(server, recognizer):
    with pytest.raises(ValueError) as expected_error:
        recognizer.predict(b"text")
    response = httpx.post(f"{server.url}faces", content=b"text")
    assert (response.status_code, response.json()) == (400, {"error": str(expected_error.value)})


def test_faces_route_rejects_oversized_body(server):
    response = httpx.post(f"{server.url}faces", content=bytes(2 * 2**20 + 1))
    assert response.status_code == 413
    assert "limit of 2 MB" in response.json()["error"]


def test_faces_route_rejects_path_as_model_name(server):
    query = {"model": str(server.custom_model_path)}
    response = httpx.post(f"{server.url}faces", params=query, content=encode_jpeg(ASTRONAUT))
    assert response.status_code == 400
    assert "model must be one of custom.onnx, " in response.json()["error"]


def test_frame_route_rejects_short_session_id(server):
    response = httpx.post(f"{server.url}frame?session_id=short", content=encode_jpeg(ASTRONAUT))
    assert response.status_code == 400
    assert "session_id must be" in response.json()["error"]


def test_frame_route_keeps_separate_tracks_per_session(server):
    def get_track_positions(session_id, image):
        response = httpx.post(f"{server.url}frame", params={"session_id": session_id}, content=encode_jpeg(image))
        return {face["track"]: "left" if face["box"][0] < 320 else "right" for face in response.json()["faces"]}

    left_face = compose_scene((640, 480), [(0, 40, 120, 240)])
    right_face = compose_scene((640, 480), [(1, 380, 120, 240)])
    assert get_track_positions("a" * 16, left_face) == {0: "left"}
    assert get_track_positions("b" * 16, right_face) == {0: "right"}
    assert get_track_positions("a" * 16, left_face) == {0: "left"}
