"""Test the option validation and the process lifecycle of `fer-kernels demo`."""

import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import httpx
import pytest
from browser import run_demo_server

TIMEOUT_SECONDS = 30
CONNECT_SCRIPT = """
import socket, sys
from fer_kernels.cli.demo import block_outgoing_connections

address = "127.0.0.1", int(sys.argv[1])
socket.create_connection(address).close()
print("connected before")
block_outgoing_connections()
socket.create_connection(address).close()
print("connected after")
"""


def upload_file(url):
    """Upload a small file, and return its path on the server."""
    response = httpx.post(f"{url}gradio_api/upload", files={"files": ("a.jpg", os.urandom(99))})
    return Path(response.json()[0])


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline, f"condition is still false after {TIMEOUT_SECONDS} s"
        time.sleep(0.1)


@pytest.mark.parametrize(
    ("args", "expected_message"),
    [
        (["--port", "0"], "--port must be from 1 to 65535, got 0"),
        (["--max-upload-mb", "0"], "--max-upload-mb must be greater than 0, got 0"),
        (["--expire-minutes", "nan"], "--expire-minutes must be greater than 0, got nan"),
        (["--key", "key.pem"], "requires both --certificate and --key"),
        (["--certificate", "cert.pem", "--key", "key.pem"], "--certificate must be an existing file, got cert.pem"),
        (["--user", "alice"], "FER_KERNELS_PASSWORD"),
    ],
)
def test_demo_rejects_invalid_option(run_cli_expecting_error, monkeypatch, args, expected_message):
    monkeypatch.delenv("FER_KERNELS_PASSWORD", raising=False)
    assert expected_message in run_cli_expecting_error("demo", *args)


def test_demo_reports_port_in_use(run_cli_expecting_error):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        assert "choose another --port" in run_cli_expecting_error("demo", "--port", listener.getsockname()[1])


def test_demo_removes_expired_uploads_and_keeps_serving(tmp_path):
    with run_demo_server("--expire-minutes", 0.03, TMPDIR=str(tmp_path)) as (url, _):
        path = upload_file(url)
        assert path.exists()
        wait_until(lambda: not path.exists())
        assert upload_file(url).exists()


@pytest.mark.parametrize("stop_signal", [signal.SIGINT, signal.SIGTERM], ids=["SIGINT", "SIGTERM"])
def test_demo_removes_uploads_on_signal(tmp_path, stop_signal):
    with run_demo_server(TMPDIR=str(tmp_path)) as (url, process):
        assert upload_file(url) in tmp_path.rglob("*")
        process.send_signal(stop_signal)
        assert process.wait(TIMEOUT_SECONDS) == 0
    assert list(tmp_path.iterdir()) == []


def test_block_outgoing_connections_rejects_later_connections():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, "-c", CONNECT_SCRIPT, str(listener.getsockname()[1])]
        result = subprocess.run(command, capture_output=True, text=True)
    assert result.stdout == "connected before\n"
    assert "outgoing connections are disabled" in result.stderr
