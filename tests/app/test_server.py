"""Test the demo with HTTPS and authentication."""

import subprocess

import httpx
import pytest
from browser import run_demo_server

from fer_kernels.inference import sample_photo

pytestmark = pytest.mark.xdist_group("demo_https")


@pytest.fixture(scope="module")
def https_url(tmp_path_factory):
    directory = tmp_path_factory.mktemp("tls")
    certificate_path, key_path = directory / "cert.pem", directory / "key.pem"
    command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=localhost"]
    subprocess.run([*command, "-keyout", key_path, "-out", certificate_path], check=True, capture_output=True)
    options = "--certificate", certificate_path, "--key", key_path, "--user", "alice"
    with run_demo_server(*options, FER_KERNELS_PASSWORD="secret") as (url, _):
        yield url


@pytest.fixture
def client(https_url):
    with httpx.Client(base_url=https_url, verify=False) as client:
        yield client


def test_server_uses_https_with_certificate(https_url):
    assert https_url.startswith("https://")


@pytest.mark.parametrize("route", ["faces", "frame", "gradio_api/upload"])
def test_authentication_rejects_request_without_login(client, route):
    assert client.post(route, content=b"x").status_code == 401


def test_authentication_rejects_request_after_incorrect_password(client):
    client.post("login", data={"username": "alice", "password": "incorrect"})
    assert client.post("faces", content=b"x").status_code == 401


def test_authentication_accepts_request_after_login(client):
    client.post("login", data={"username": "alice", "password": "secret"})
    assert len(client.post("faces", content=sample_photo().read_bytes()).json()["faces"]) == 1
