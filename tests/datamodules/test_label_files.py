import re
from contextlib import contextmanager

import fake_datasets
import pytest
from datamodule_inspection import read_sample_records

from fer_kernels.datamodules import ExpWDataModule, FER2013DataModule, FERPlusDataModule, RAFDBDataModule
from fer_kernels.errors import UserError

FER2013_FILE = "fer2013/fer2013.csv"
FERPLUS_FILE = "fer2013/fer2013new.csv"
RAFDB_FILE = "rafdb/basic/EmoLabel/list_patition_label.txt"
EXPW_FILE = "expw/label/label.lst"
DATAMODULE_CLASSES = {
    FER2013_FILE: FER2013DataModule,
    FERPLUS_FILE: FERPlusDataModule,
    RAFDB_FILE: RAFDBDataModule,
    EXPW_FILE: ExpWDataModule,
}
DELIMITERS = {FER2013_FILE: ",", FERPLUS_FILE: ",", RAFDB_FILE: " ", EXPW_FILE: " "}
# Each function maps a label file's text and delimiter to an equivalent text.
FORMAT_VARIANTS = {
    "byte-order mark": lambda text, _: "\ufeff" + text,
    "crlf": lambda text, _: text.replace("\n", "\r\n"),
    "semicolons": lambda text, delimiter: text.replace(delimiter, ";"),
    "tabs": lambda text, delimiter: text.replace(delimiter, "\t"),
    "commas": lambda text, delimiter: text.replace(delimiter, ","),
    "decimal commas": lambda text, delimiter: re.sub(r"(\d)\.(\d)", r"\1,\2", text.replace(delimiter, ";")),
    "uppercase": lambda text, _: text.upper(),
    "spaces": lambda text, delimiter: text.replace(delimiter, f" {delimiter} ").replace("\n", " \n"),
    "empty rows": lambda text, delimiter: "\n" + text.replace("\n", f"\n\n{delimiter * 2}\n"),
    "title line": lambda text, _: "Labels, saved 2024\n\n" + text,
    "quotes": lambda text, delimiter: re.sub(f"[^{delimiter}\n]+", r'"\g<0>"', text),
}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("datasets")
    fake_datasets.write_fer2013(root / "fer2013")
    fake_datasets.write_rafdb(root / "rafdb")
    fake_datasets.write_expw(root / "expw")
    return root


def build_datamodule(root, label_file):
    dataset_name = label_file.partition("/")[0]
    return DATAMODULE_CLASSES[label_file](root / dataset_name, crop="given")


@contextmanager
def replace_file_content(path, content):
    original_content = path.read_bytes()
    path.write_bytes(content)
    try:
        yield
    finally:
        path.write_bytes(original_content)


@pytest.mark.parametrize("variant", FORMAT_VARIANTS)
@pytest.mark.parametrize("label_file", DATAMODULE_CLASSES)
def test_label_file_format_variant_gives_same_samples(root, label_file, variant):
    path = root / label_file
    expected_records = read_sample_records(build_datamodule(root, label_file))
    text = FORMAT_VARIANTS[variant](path.read_text(), DELIMITERS[label_file])
    with replace_file_content(path, text.encode()):
        assert read_sample_records(build_datamodule(root, label_file)) == expected_records


@pytest.mark.parametrize("label_file", DATAMODULE_CLASSES)
def test_label_file_in_utf16_is_rejected(root, label_file):
    path = root / label_file
    with replace_file_content(path, path.read_text().encode("utf-16")), pytest.raises(UserError, match="UTF-8"):
        read_sample_records(build_datamodule(root, label_file))


@pytest.mark.parametrize(
    ("label_file", "line_number", "pattern", "replacement"),
    [
        (FER2013_FILE, 3, "^1,", "7,"),
        (FER2013_FILE, 3, "Training", "Unknown"),
        (FER2013_FILE, 3, r" \d+,", ","),
        (FER2013_FILE, 3, r" \d+,", " 256,"),
        (FER2013_FILE, 3, r" \d+,", " x,"),
        (FER2013_FILE, 36, ",PrivateTest", ""),
        (FERPLUS_FILE, 2, "10", "ten"),
        (RAFDB_FILE, 1, " 1", " 0"),
        (RAFDB_FILE, 1, ".jpg", ""),
        (EXPW_FILE, 4, " 2$", ""),
    ],
)
def test_label_file_error_includes_path_and_line_number(root, label_file, line_number, pattern, replacement):
    path = root / label_file
    lines = path.read_text().splitlines(keepends=True)
    lines[line_number - 1] = re.sub(pattern, replacement, lines[line_number - 1])
    with (
        replace_file_content(path, "".join(lines).encode()),
        pytest.raises(UserError, match=re.escape(f"{path}:{line_number}:")),
    ):
        build_datamodule(root, label_file).prepare_data()
