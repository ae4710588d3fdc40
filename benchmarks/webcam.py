"""Measure the webcam tab's frame rate and latency in Chromium, against a server with a no-op handler. Linux only.

    python benchmarks/webcam.py [--minutes 5]

The camera plays a moving face at 640x480 and 30 FPS. Latency is the time from capturing a frame to drawing its boxes.
"""

import argparse
import re
import statistics
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import Browser, sync_playwright

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from browser import launch_chromium, run_demo_server, write_camera_video
from synthetic_images import ASTRONAUT

WARMUP_SECONDS = 5
BASELINE_SECONDS = 20
INTERVAL_SECONDS = 30
NO_OP_SERVER_SCRIPT = """
from fer_kernels.app.webcam_sessions import WebcamSessions
from fer_kernels.cli.main import run
assert hasattr(WebcamSessions, "process_frame")
WebcamSessions.process_frame = lambda *_: []
run()
"""
COLLECT_LATENCIES_JS = """(seconds) => new Promise((resolve) => {
  const latencies = [];
  const recordLatency = (event) => latencies.push(event.detail.latencyMs);
  document.addEventListener("fer-result", recordLatency);
  setTimeout(() => {
    document.removeEventListener("fer-result", recordLatency);
    resolve(latencies);
  }, 1000 * seconds);
})"""


def read_resident_memory_mb(process_id: int) -> float:
    """Return a process's resident set size."""
    status = Path(f"/proc/{process_id}/status").read_text()
    return int(re.findall(r"VmRSS:\s*(\d+)", status)[0]) / 1024


def measure_fps(browser: Browser, label: str, program: tuple[str, ...], intervals: list[int]) -> float:
    """Start a server, and print the frame rate, latency and server memory for each interval.

    Args:
        browser: A browser with a simulated camera.
        label: The prefix of each output line.
        program: The Python interpreter's arguments that start the CLI.
        intervals: The duration of each interval, in seconds.

    Returns:
        The mean number of results per second.
    """
    with run_demo_server(program=program) as (url, server_process), browser.new_page() as page:
        page.goto(url)
        page.get_by_role("button", name="Start the camera").click()
        page.evaluate(COLLECT_LATENCIES_JS, WARMUP_SECONDS)
        frame_rates = []
        for seconds in intervals:
            latencies = page.evaluate(COLLECT_LATENCIES_JS, seconds)
            frame_rates.append(len(latencies) / seconds)
            median_latency = statistics.median(latencies)
            p95_latency = statistics.quantiles(latencies, n=20)[-1]
            print(
                f"{label}: {frame_rates[-1]:.1f} FPS, latency {median_latency:.0f} ms (p95 {p95_latency:.0f} ms), "
                f"{read_resident_memory_mb(server_process.pid):.0f} MB",
                flush=True,
            )
    return statistics.fmean(frame_rates)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=5, help="duration of the measurement (default: %(default)s)")
    intervals = [INTERVAL_SECONDS] * round(60 * parser.parse_args().minutes / INTERVAL_SECONDS)
    offsets = map(abs, range(-30, 30))  # pan left, then right
    frames = [ASTRONAUT.crop((offset, 0, offset + 400, 300)).resize((640, 480)) for offset in offsets]
    with tempfile.TemporaryDirectory() as directory, sync_playwright() as playwright:
        camera_video = write_camera_video(Path(directory) / "camera.y4m", frames)
        with launch_chromium(playwright, camera_video) as browser:
            baseline_fps = measure_fps(browser, "no-op handler", ("-c", NO_OP_SERVER_SCRIPT), [BASELINE_SECONDS])
            fps = measure_fps(browser, "fer-kernels", ("-m", "fer_kernels"), intervals)
    print(f"ratio {fps / baseline_fps:.2f}")


if __name__ == "__main__":
    main()
