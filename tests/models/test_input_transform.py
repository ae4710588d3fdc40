"""Tests of `InputTransform`."""

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from fer_kernels.models.input_transform import InputTransform


@pytest.mark.parametrize("size", [17, 48, 130])
def test_input_transform_matches_antialiased_interpolate(size):
    images = torch.rand(2, 3, 100, 60)
    expected = F.interpolate(images, size, mode="bilinear", antialias=True)
    assert_close(InputTransform(3, size, standardize=False)(images), expected, atol=1e-4, rtol=0)
