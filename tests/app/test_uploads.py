import os
import tempfile
from pathlib import Path

import pytest

from fer_kernels.app.uploads import UploadDirectory, get_uploaded_path


@pytest.fixture
def upload_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return UploadDirectory()


def test_remove_expired_files_keeps_only_recent_files(upload_directory):
    recent_file, expired_file, expired_directory = (upload_directory.path / name for name in ("a", "b", "c"))
    recent_file.touch()
    expired_file.touch()
    expired_directory.mkdir()
    for path in (expired_file, expired_directory):
        os.utime(path, (0, 0))
    upload_directory.remove_expired_files(max_age_seconds=3600)
    assert list(upload_directory.path.iterdir()) == [recent_file]


@pytest.mark.parametrize("payload", [None, {"path": None}])
def test_get_uploaded_path_returns_none_for_empty_input(payload, tmp_path):
    assert get_uploaded_path(payload, tmp_path) is None


@pytest.mark.parametrize("path", ["other/a.jpg", "uploads/../a.jpg"])
def test_get_uploaded_path_rejects_path_outside_directory(path):
    with pytest.raises(PermissionError, match="outside the upload directory"):
        get_uploaded_path({"path": path}, Path("uploads"))
