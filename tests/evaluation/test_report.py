import json
import re
from contextlib import chdir

import fake_datasets
import pytest

from fer_kernels.cli.main import main
from fer_kernels.datamodules.samples import IGNORE_INDEX

FERPLUS_TEST_ROWS = range(28, 35)
FERPLUS_TEST_LABELS = [0, IGNORE_INDEX, 2, 3, 4, 5, 6]


def run_evaluate(root, config):
    """Evaluate the bundled model on the dataset in `root`, and return the output directory."""
    with chdir(root.parent):
        assert main(["evaluate", "ferplus", "--config", config, "--data.root", root.name, "-o", "out"]) == 0
    return root.parent / "out"


def read_report(output_directory):
    return json.loads((output_directory / "report.json").read_text())


def read_page(output_directory):
    return (output_directory / "report.html").read_text()


@pytest.fixture(scope="module")
def ferplus_output(tmp_path_factory):
    root = fake_datasets.write_fer2013(tmp_path_factory.mktemp("ferplus") / "dataset")
    return run_evaluate(root, "ferplus")


@pytest.fixture(scope="module")
def custom_classes_output(tmp_path_factory):
    root = fake_datasets.write_class_directories(
        tmp_path_factory.mktemp("custom") / "dataset", ("Happiness", "<script>x", "sad")
    )
    return run_evaluate(root, "folder")


def test_report_accuracy_matches_recognizer(ferplus_output, recognizer):
    images = [fake_datasets.make_fer2013_pixels(row_index) for row_index in FERPLUS_TEST_ROWS]
    predicted_labels = recognizer.classify(images).argmax(axis=1)
    assert read_report(ferplus_output)["accuracy"] == (predicted_labels == FERPLUS_TEST_LABELS).mean()


def test_report_counts_samples_without_training_duplicates(ferplus_output):
    report = read_report(ferplus_output)
    assert (report["samples"], report["without_copies"]["samples"]) == (7, 6)


def test_report_counts_samples_of_other_classes(ferplus_output):
    assert read_report(ferplus_output)["samples_of_other_classes"] == 1


def test_report_matches_classes_by_normalized_name(custom_classes_output):
    per_class_metrics = read_report(custom_classes_output)["per_class"]
    assert [metrics["samples"] for metrics in per_class_metrics.values()] == [0, 0, 0, 1, 1, 0, 0]


def test_page_embeds_one_crop_per_misclassification(ferplus_output):
    report = read_report(ferplus_output)
    incorrect_count = round(report["samples"] * (1 - report["accuracy"]))
    assert read_page(ferplus_output).count("data:image/jpeg") == len(report["mistakes"]) == incorrect_count


def test_page_loads_no_external_resource(ferplus_output):
    assert not re.search(r'(src|href)="(?!data:)', read_page(ferplus_output))


def test_page_escapes_class_names(custom_classes_output):
    assert "&lt;script&gt;x" in read_page(custom_classes_output)


def test_evaluate_rejects_existing_report(ferplus_output, run_cli_expecting_error):
    message = run_cli_expecting_error("evaluate", "ferplus", "--config", "ferplus", "-o", ferplus_output)
    assert "--overwrite" in message


def test_evaluate_rejects_dataset_without_matching_class(run_cli_expecting_error):
    message = run_cli_expecting_error("evaluate", "ferplus", "--config", "quickstart", "-o", "out")
    assert "none of the dataset's classes" in message
