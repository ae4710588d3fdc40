"""Evaluate a model file on a dataset, and write a JSON and HTML report."""
