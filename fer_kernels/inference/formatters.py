"""Build prediction rows, and format them as CSV, JSON Lines or a text table."""

import csv
import io
import json
from collections.abc import Sequence
from typing import Any

from fer_kernels.inference.results import Face, Frame

# Maps column names to values. Empty columns can be absent.
Row = dict[str, Any]

BOX_COLUMNS = ("x1", "y1", "x2", "y2")
FIXED_COLUMNS = "path status frame time_s face x1 y1 x2 y2 face_score expression confidence uncertain".split()
PROBABILITY_DECIMALS = 5
TIME_DECIMALS = 3
FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r", "\n")  # a spreadsheet can evaluate a cell that starts with one


def _list_columns(classes: Sequence[str]) -> list[str]:
    return [*FIXED_COLUMNS, *(f"p_{name}" for name in classes), "error"]


def build_error_row(path: str, error: object, time_s: float | None = None) -> Row:
    """Build the row for a file that cannot be processed.

    Args:
        path: The value of the `path` column.
        error: The cause. `str(error)` is collapsed to one line.
        time_s: The timestamp at which a video is corrupt or truncated, if it is known.
    """
    row: Row = {"path": path, "status": "error", "error": " ".join(str(error).split())}
    if time_s is not None:
        row["time_s"] = round(time_s, TIME_DECIMALS)
    return row


def build_face_rows(path: str, faces: Sequence[Face], frame: Frame | None = None) -> list[Row]:
    """Build the rows for one image or video frame.

    Args:
        path: The value of the `path` column.
        faces: The faces in the image or frame.
        frame: The video frame, or None for an image.

    Returns:
        One row per face, or a single `no_face` row.
    """
    source_columns: Row = {"path": path}
    if frame is not None:
        source_columns |= {"frame": frame.index, "time_s": round(frame.time_s, TIME_DECIMALS)}
    if not faces:
        return [source_columns | {"status": "no_face"}]
    return [source_columns | _build_face_columns(face, index) for index, face in enumerate(faces)]


def _build_face_columns(face: Face, index: int) -> Row:
    return {
        "status": "ok",
        "face": index if face.track is None else face.track,
        **dict(zip(BOX_COLUMNS, face.box, strict=True)),
        "face_score": None if face.score is None else round(face.score, PROBABILITY_DECIMALS),
        "expression": face.expression,
        "confidence": round(face.confidence, PROBABILITY_DECIMALS),
        "uncertain": face.uncertain,
        **{f"p_{name}": round(value, PROBABILITY_DECIMALS) for name, value in face.probabilities.items()},
    }


def escape_control_characters(text: str) -> str:
    """Replace unprintable characters with escape sequences, so `text` cannot control a terminal or span lines."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


class CsvFormatter:
    """Formats rows as UTF-8 CSV.

    Args:
        classes: The class names, which determine the probability columns.

    Attributes:
        header: The encoded header line.
    """

    def __init__(self, classes: Sequence[str]) -> None:
        self.columns = _list_columns(classes)
        self.header = self._encode_record(self.columns)

    def format_row(self, row: Row) -> bytes:
        """Encode a row, including the line terminator."""
        return self._encode_record([row.get(column) for column in self.columns])

    def parse_record(self, record: bytes) -> Row | None:
        """Parse an encoded row, or return None if a quoted field continues on the next line."""
        if record.count(b'"') % 2:
            return None
        return dict(zip(self.columns, next(csv.reader([record.decode()])), strict=True))

    @staticmethod
    def escape_cell(value: Any) -> Any:
        """Return a value as it is written. An apostrophe is prepended to text that could run as a formula."""
        if isinstance(value, bool):
            return str(value).lower()
        if not isinstance(value, str):
            return value
        if value.lstrip(" ").startswith(FORMULA_PREFIXES):
            value = "'" + value
        return value.encode(errors="backslashreplace").decode()  # a filename can contain bytes that are not UTF-8

    def _encode_record(self, values: Sequence[Any]) -> bytes:
        buffer = io.StringIO()
        csv.writer(buffer).writerow(map(self.escape_cell, values))
        return buffer.getvalue().encode()


class JsonlFormatter:
    """Formats rows as JSON Lines. Every object has every column, and an empty value is null.

    Args:
        classes: The class names, which determine the probability columns.
    """

    header = b""

    def __init__(self, classes: Sequence[str]) -> None:
        self.columns = _list_columns(classes)

    def format_row(self, row: Row) -> bytes:
        """Encode a row, including the line terminator."""
        return json.dumps({column: row.get(column) for column in self.columns}).encode() + b"\n"

    def parse_record(self, record: bytes) -> Row | None:
        """Parse an encoded row."""
        return json.loads(record)

    @staticmethod
    def escape_cell(value: Any) -> Any:
        """Return a value unchanged, because JSON can represent any filename."""
        return value


class TableFormatter:
    """Formats the main columns as aligned text. The widths are fixed in advance, so rows can be streamed.

    Args:
        max_path_length: The length of the longest input path.
        classes: The class names.
        show_frames: Include the `frame` and `time_s` columns.

    Attributes:
        header: The header line.
    """

    MAX_PATH_WIDTH = 70

    def __init__(self, max_path_length: int, classes: Sequence[str], show_frames: bool) -> None:
        content_widths = {
            "path": min(max_path_length, self.MAX_PATH_WIDTH),
            "frame": len("99999"),
            "time_s": len("999.999"),
            "face": len("9999"),
            "box": len("9999,9999,9999,9999"),
            "expression": max(map(len, classes)),
            "confidence": len("100%"),
        }
        if not show_frames:
            del content_widths["frame"], content_widths["time_s"]
        self._widths = {column: max(width, len(column)) for column, width in content_widths.items()}
        self.header = self._align_cells({column: column for column in self._widths})

    def format_row(self, row: Row) -> str:
        """Format a row, without a line terminator."""
        cells = {column: row.get(column, "") for column in ("path", "frame", "time_s", "face")}
        if row["status"] == "error":
            cells["box"] = f"error: {row['error']}"
        elif row["status"] == "no_face":
            cells["box"] = "no face"
        else:
            cells["box"] = ",".join(str(row[column]) for column in BOX_COLUMNS)
            cells["expression"] = row["expression"]
            cells["confidence"] = f"{row['confidence']:.0%}"
            if row["uncertain"]:
                cells["confidence"] += " (uncertain)"
        return self._align_cells(cells)

    def _align_cells(self, cells: dict[str, Any]) -> str:
        padded_cells = [
            escape_control_characters(str(cells.get(column, ""))).ljust(width) for column, width in self._widths.items()
        ]
        return "  ".join(padded_cells).rstrip()
