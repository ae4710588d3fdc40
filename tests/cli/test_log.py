import logging

import pytest

from fer_kernels.cli.log import log_to_stderr

logger = logging.getLogger("fer_kernels.example")


def test_log_to_stderr_writes_info_and_above(capsys):
    with log_to_stderr():
        logger.debug("debug")
        logger.info("info")
        logger.warning("warning")
    assert tuple(capsys.readouterr()) == ("", "info\nwarning\n")


def test_log_to_stderr_does_not_duplicate_records_with_root_handler(capsys, monkeypatch):
    monkeypatch.setattr(logging.getLogger(), "handlers", [logging.StreamHandler()])
    with log_to_stderr():
        logger.warning("warning")
    assert capsys.readouterr().err == "warning\n"


def test_log_to_stderr_restores_logger_after_exception():
    package_logger = logging.getLogger("fer_kernels")
    expected_state = list(package_logger.handlers), package_logger.level, package_logger.propagate
    with pytest.raises(RuntimeError), log_to_stderr():
        raise RuntimeError
    assert (package_logger.handlers, package_logger.level, package_logger.propagate) == expected_state
