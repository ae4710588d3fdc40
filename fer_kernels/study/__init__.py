"""Run a grid of training runs (cells) and report statistics over their results."""
