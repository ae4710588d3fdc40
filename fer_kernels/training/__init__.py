"""Training with Lightning, and export to ONNX model files."""

from fer_kernels.training.classifier import Classifier
from fer_kernels.training.optimizers import Muon
from fer_kernels.training.schedulers import WarmupDecay

__all__ = ["Classifier", "Muon", "WarmupDecay"]
