"""Kernel layers for PyTorch. This package depends only on torch."""

from fer_kernels.nn.convert import kernelize
from fer_kernels.nn.geometry import Geometry
from fer_kernels.nn.kernel import Dot, Kernel
from fer_kernels.nn.layers import KernelLinear, KernelPool2d, Kervolution2d
from fer_kernels.nn.mixture import Mixture
from fer_kernels.nn.polynomial import Polynomial
from fer_kernels.nn.radial import Abel, Gaussian, Laplacian

__all__ = [
    "Abel",
    "Dot",
    "Gaussian",
    "Geometry",
    "Kernel",
    "KernelLinear",
    "KernelPool2d",
    "Kervolution2d",
    "Laplacian",
    "Mixture",
    "Polynomial",
    "kernelize",
]
