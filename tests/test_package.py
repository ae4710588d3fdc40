"""Test that the CLI makes no network requests, and that prediction imports torch only to fill an empty cache."""

import json
import os
import subprocess
import sys

import pytest

TELEMETRY_VARIABLES = ("ORT_DISABLE_TELEMETRY", "NO_ALBUMENTATIONS_UPDATE", "GRADIO_ANALYTICS_ENABLED")
# Runs the CLI with network access blocked, and prints a JSON report as the last line of stdout.
NETWORK_AUDIT_SCRIPT = """
import json, os, sys

network_events = []

def block_network_event(event, args):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname"):
        network_events.append(f"{event}{args}")
        raise OSError("network access is blocked")

sys.addaudithook(block_network_event)
from fer_kernels.cli.main import main

report = {
    "exit_status": main(sys.argv[1:]),
    "network_events": network_events,
    "imported_torch": "torch" in sys.modules,
    "ORT_DISABLE_TELEMETRY": os.environ.get("ORT_DISABLE_TELEMETRY"),
}
print("\\n" + json.dumps(report))
"""

pytestmark = pytest.mark.xdist_group("package")


def start_audited_cli(*args, **extra_environment):
    """Start the CLI without the telemetry variables, which the package must set by itself."""
    environment = {name: value for name, value in os.environ.items() if name not in TELEMETRY_VARIABLES}
    command = [sys.executable, "-c", NETWORK_AUDIT_SCRIPT, *args]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment | extra_environment)


def read_report(process):
    stdout, _ = process.communicate()
    report = json.loads(stdout.splitlines()[-1])
    assert report["exit_status"] == 0
    return report


@pytest.fixture(scope="module")
def isolated_cache_path(tmp_path_factory):
    return str(tmp_path_factory.mktemp("empty_cache"))


@pytest.fixture(scope="module")
def cold_cache_reports(isolated_cache_path):
    """The reports of two concurrent `predict` runs that start with an empty cache."""
    processes = [start_audited_cli("predict", "--sample", FER_KERNELS_CACHE=isolated_cache_path) for _ in range(2)]
    return [read_report(process) for process in processes]


@pytest.fixture(scope="module")
def warm_cache_report(isolated_cache_path, cold_cache_reports):
    return read_report(start_audited_cli("predict", "--sample", FER_KERNELS_CACHE=isolated_cache_path))


def test_predict_exports_detector_once_for_concurrent_runs(cold_cache_reports):
    assert sorted(report["imported_torch"] for report in cold_cache_reports) == [False, True]


def test_predict_does_not_import_torch_with_warm_cache(warm_cache_report):
    assert not warm_cache_report["imported_torch"]


def test_predict_makes_no_network_requests(cold_cache_reports, warm_cache_report):
    assert [report["network_events"] for report in (*cold_cache_reports, warm_cache_report)] == [[], [], []]


def test_package_disables_onnxruntime_telemetry(warm_cache_report):
    assert warm_cache_report["ORT_DISABLE_TELEMETRY"] == "1"


def test_fit_makes_no_network_requests():
    process = start_audited_cli("fit", "--config", "quickstart", "--data.augment.rotate=5", "--trainer.max_steps=2")
    assert read_report(process)["network_events"] == []
