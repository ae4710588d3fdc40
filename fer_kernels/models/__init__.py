"""Image classification networks. This package does not depend on Lightning."""

from fer_kernels.models.backbone import Backbone
from fer_kernels.models.convnets import LeNet, Model1, Model2
from fer_kernels.models.network import Network

__all__ = ["Backbone", "LeNet", "Model1", "Model2", "Network"]
