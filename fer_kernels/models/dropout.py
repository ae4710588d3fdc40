"""Dropout with faster mask generation on a CPU."""

import torch
from torch import Tensor, nn

INT16_VALUE_COUNT = 2**16
INT16_MIN = -(2**15)
INT64_MIN = -(2**63)
INT16_PER_INT64 = 4


class Dropout(nn.Dropout):
    """Dropout that derives four mask elements from each 64-bit random number when training on a CPU.

    `nn.Dropout` generates one random number per element, which takes a third of Model-2's training step.
    """

    def forward(self, input: Tensor) -> Tensor:
        if not (self.training and input.is_cpu and 0 < self.p < 1):
            return super().forward(input)
        scaled_mask = torch.empty_like(input)
        int64_count = (input.numel() + INT16_PER_INT64 - 1) // INT16_PER_INT64
        random_values = torch.empty(int64_count, dtype=torch.int64).random_(INT64_MIN, None).view(torch.int16)
        keep_threshold = INT16_MIN + int(self.p * INT16_VALUE_COUNT)
        keep_mask = random_values.ge_(keep_threshold).as_strided(scaled_mask.shape, scaled_mask.stride())
        return input * scaled_mask.copy_(keep_mask).mul_(1 / (1 - self.p))
