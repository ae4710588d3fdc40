"""Prediction on images, videos and directories. torch is not imported once the face detector is cached."""

from fer_kernels.inference.drawing import sample_photo
from fer_kernels.inference.recognizer import Recognizer
from fer_kernels.inference.results import Face, Frame

__all__ = ["Face", "Frame", "Recognizer", "sample_photo"]
