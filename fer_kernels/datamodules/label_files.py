"""Tolerant parsers for label files.

They accept any common delimiter, line ending and letter case, and title lines before the data. A `location` is the
prefix of an error message, normally `path:line_number`.
"""

import csv
import itertools
import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from fer_kernels.errors import UserError

DELIMITERS = ",;\t|"
MAX_HEADER_SEARCH_LINES = 20
MAX_QUOTED_FIELD_LENGTH = 40

# Group 1 is the optionally quoted image file name, and group 2 is the rest of the line.
IMAGE_LINE_PATTERN = re.compile(rf'\s*"?(.+?\.(?:jpe?g|png))(?=["\s{DELIMITERS}]|$)(.*)', re.IGNORECASE)
NON_COMMA_DELIMITER_PATTERN = re.compile(r"\d\s*[;|]|\d\s+[-\d]")
DECIMAL_COMMA_PATTERN = re.compile(r"(?<=\d),(?=\d)")
VALUE_PATTERN = re.compile(rf"[^\s{DELIMITERS}]+")


def read_table(path: Path, columns: Sequence[str]) -> Iterator[tuple[str, list[str]]]:
    """Read selected columns of a delimited text file that has a header.

    Args:
        path: The UTF-8 file.
        columns: Lowercase column names. The header can list them in any order and letter case.

    Yields:
        The location of each row, and its fields in the order of `columns`.

    Raises:
        UserError: If the file is not UTF-8, has no matching header, or has a malformed row.
    """
    lines = _iter_lines(path)
    delimiter, header = _find_header(path, lines, columns)
    column_indices = [header.index(column) for column in columns]
    min_field_count = max(column_indices) + 1
    for location, line in lines:
        fields = _split_fields(line, delimiter, location)
        has_extra_values = any(fields[len(header) :])
        if len(fields) < min_field_count or has_extra_values:
            raise UserError(f"{location}: expected {len(header)} fields, got {len(fields)}")
        yield location, [fields[index] for index in column_indices]


def read_image_list(path: Path, value_count: int) -> Iterator[tuple[str, str, list[str]]]:
    """Read a file without a header, in which each line has an image file name followed by numbers.

    Args:
        path: The UTF-8 file. Title lines before the first data line are skipped.
        value_count: The number of values after the file name.

    Yields:
        The location, the image file name and the unparsed values of each line.

    Raises:
        UserError: If the file is not UTF-8, has no data lines, or has a malformed line.
    """
    has_data = False
    for location, line in _iter_lines(path):
        if match := IMAGE_LINE_PATTERN.match(line):
            has_data = True
            values = split_values(match[2])
            if len(values) == value_count:
                yield location, match[1], values
                continue
        if has_data or _resembles_data_line(line, value_count):
            raise UserError(f"{location}: expected an image file name followed by {value_count} number(s)")
    if not has_data:
        raise UserError(f"{path} lists no images; download it again")


def split_values(text: str) -> list[str]:
    """Split a list of numbers at whitespace and delimiters.

    Args:
        text: The numbers. If they are separated by anything but commas, a comma between digits is a decimal comma.

    Returns:
        The unparsed numbers, with decimal points.
    """
    text = text.replace('"', " ").strip()
    if NON_COMMA_DELIMITER_PATTERN.search(text):
        text = DECIMAL_COMMA_PATTERN.sub(".", text)
    return VALUE_PATTERN.findall(text)


def parse_float(text: str, location: str, field_name: str) -> float:
    """Parse a finite number.

    Args:
        text: The field's text.
        location: The field's location, for the error message.
        field_name: The field's name, for the error message.

    Returns:
        The number.

    Raises:
        UserError: If `text` is not a finite number.
    """
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise UserError(f"{location}: {field_name} must be a number, got {quote_field(text)}")
    return value


def parse_int(text: str, location: str, field_name: str, valid_range: range) -> int:
    """Parse an integer, which may be written as a float such as `3.0`.

    Args:
        text: The field's text.
        location: The field's location, for the error message.
        field_name: The field's name, for the error message.
        valid_range: The accepted values.

    Returns:
        The integer.

    Raises:
        UserError: If `text` is not an integer in `valid_range`.
    """
    value = parse_float(text, location, field_name)
    if not value.is_integer() or int(value) not in valid_range:
        raise UserError(
            f"{location}: {field_name} must be an integer from {valid_range[0]} to {valid_range[-1]}, "
            f"got {quote_field(text)}"
        )
    return int(value)


def quote_field(text: str) -> str:
    """Truncate and quote a field's text for an error message."""
    return repr(text[:MAX_QUOTED_FIELD_LENGTH])


def _iter_lines(path: Path) -> Iterator[tuple[str, str]]:
    """Yield the location and text of each line that has a non-empty field."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            for line_number, line in enumerate(file, start=1):
                if line.lstrip(f'{DELIMITERS}" \n'):
                    yield f"{path}:{line_number}", line
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text; save it as UTF-8, or download it again") from error


def _split_fields(line: str, delimiter: str, location: str) -> list[str]:
    if '"' in line:
        try:
            fields = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
        except csv.Error as error:
            raise UserError(f"{location}: invalid CSV row: {error}") from error
    else:
        fields = line.split(delimiter)  # faster than the csv module on FER2013's long lines
    return [field.strip() for field in fields]


def _find_header(path: Path, lines: Iterator[tuple[str, str]], columns: Sequence[str]) -> tuple[str, list[str]]:
    """Consume `lines` through the header, and return the delimiter and the lowercase column names."""
    for location, line in itertools.islice(lines, MAX_HEADER_SEARCH_LINES):
        for delimiter in DELIMITERS:
            header = _split_fields(line.lower(), delimiter, location)
            if set(columns) <= set(header):
                return delimiter, header
    raise UserError(f"{path} has no header with the columns {', '.join(columns)}; add it, or download the file again")


def _resembles_data_line(line: str, value_count: int) -> bool:
    """Distinguish a data line that lacks its file extension, such as `train_00001 5`, from a title line."""
    pattern = rf"\S+(?:[\s{DELIMITERS}]+[-\d.]+){{{value_count}}}\s*$"
    return "_" in line and re.match(pattern, line) is not None
