"""Which files a directory scan yields, and how it counts the others."""

import os
from pathlib import Path

import av
import pytest
from synthetic_images import HEADS

from fer_kernels.inference.inputs import (
    MARKER_FILENAME,
    MAX_COUNTED_EXTENSIONS,
    MAX_REPORTED_EXTENSIONS,
    InputScanner,
)


def create_files(*names):
    for name in names:
        Path("in", name).parent.mkdir(parents=True, exist_ok=True)
        Path("in", name).touch()


def scan_names(scanner):
    return [Path(input_file.path).name for input_file in scanner]


def write_transport_stream(path, has_video):
    with av.open(path, "w", format="mpegts") as container:
        if has_video:
            stream = container.add_stream("mpeg2video", rate=25, width=64, height=64)
            frames = [av.VideoFrame.from_image(HEADS[0]) for _ in range(5)]
        else:
            stream = container.add_stream("mp2", rate=48000, layout="mono")
            frames = [av.AudioFrame("s16", "mono", 48000)]
            frames[0].sample_rate = 48000
            frames[0].planes[0].update(bytes(frames[0].planes[0].buffer_size))
        for frame in [*frames, None]:
            container.mux(stream.encode(frame))


def test_scanner_yields_media_extensions_and_counts_others():
    create_files(
        "a.HIF", "b.jp2", "c.j2k", "d.vob", "e.mxf", "f.jxl", "g.CR2", "sub/h.cr2", "i.mp3", "LICENSE", ".j.png"
    )
    scanner = InputScanner(["in"])
    for _ in range(2):  # a second iteration restarts the counts
        assert scan_names(scanner) == ["a.HIF", "b.jp2", "c.j2k", "d.vob", "e.mxf"]
        assert scanner.skipped_counts == {".cr2": 2, ".jxl": 1, ".mp3": 1, "no extension": 1, "hidden": 1}


def test_scanner_does_not_count_named_file_as_skipped():
    create_files("a.jxl")
    scanner = InputScanner(["in", os.path.join("in", "a.jxl")])  # noqa: PTH118
    assert scan_names(scanner) == ["a.jxl"]
    assert not scanner.skipped_counts


def test_scanner_yields_ts_file_only_if_it_has_video():
    create_files("empty.ts")
    Path("in/source.ts").write_text("export const answer: number = 42;\n" * 20)
    write_transport_stream("in/audio.ts", has_video=False)
    write_transport_stream("in/video.TS", has_video=True)
    os.mkfifo("in/pipe.ts")
    scanner = InputScanner(["in"])
    assert scan_names(scanner) == ["video.TS"]
    assert scanner.skipped_counts == {".ts": 4}


def test_scanner_reports_most_frequent_extensions():
    rare_names = [f"part.{index:04}" for index in range(MAX_COUNTED_EXTENSIONS + 50)]
    create_files("a.nef", *rare_names, "y.nef", "z.nef")
    scanner = InputScanner(["in"])
    assert scan_names(scanner) == []
    assert scanner.skipped_counts[".nef"] == 3
    assert len(scanner.skipped_counts) == MAX_REPORTED_EXTENSIONS + 1
    assert scanner.skipped_counts.total() == len(rare_names) + 3


@pytest.mark.parametrize("name", ["a.\x1b[2J", "a.b\nc", "a." + "b" * 100])
def test_scanner_does_not_report_unprintable_extension(name):
    create_files(name)
    scanner = InputScanner(["in"])
    assert scan_names(scanner) == []
    assert scanner.skipped_counts == {"other extensions": 1}


def test_scanner_skips_annotation_subdirectory():
    create_files("a.jpg", f"sub/annotated/{MARKER_FILENAME}", "sub/annotated/b.jpg", "sub/annotated/sub/c.jpg")
    Path("in/link").symlink_to("sub/annotated")
    scanner = InputScanner(["in"])
    assert scan_names(scanner) == ["a.jpg"]
    assert scanner.skipped_counts == {"annotation directories": 2}


def test_scanner_reads_named_annotation_directory():
    create_files(MARKER_FILENAME, "a.jpg")
    assert scan_names(InputScanner(["in"])) == ["a.jpg"]
