import shutil

import pytest


@pytest.mark.skipif(shutil.which("g++") is None, reason="requires a C++ compiler")
def test_compiled_training_matches_eager_accuracy(run_training):
    eager_accuracy = run_training("--config=quickstart", "--model.compile=false").model.info.scores["accuracy"]
    compiled_accuracy = run_training("--config=quickstart", "--model.compile=true").model.info.scores["accuracy"]
    assert compiled_accuracy == pytest.approx(eager_accuracy, abs=0.02)
    assert compiled_accuracy > 0.95
