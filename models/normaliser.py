"""The one way in which anything here is standardised."""

import torch
from torch import Tensor, nn


class Normaliser(nn.Module):
    """Shifts and scales the last dimension. Its statistics travel with the weights."""

    mean: Tensor
    std: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("std", torch.ones(size))

    @torch.no_grad()
    def fit(self, values: Tensor) -> "Normaliser":
        """Take the mean and the spread from `values` (..., size).

        A channel that never varies keeps a scale of 1, so it stays finite if it later moves.
        """
        std, mean = torch.std_mean(values.flatten(0, -2).double(), dim=0, correction=0)
        self.mean.copy_(mean)
        self.std.copy_(torch.where(std > 1e-6 * mean.abs() + 1e-9, std, 1.0))
        return self

    @property
    def never_varied(self) -> Tensor:
        """For each channel, whether `fit` found it constant."""
        return self.std == 1

    def forward(self, values: Tensor) -> Tensor:
        return (values - self.mean) / self.std

    def inverse(self, values: Tensor) -> Tensor:
        return values * self.std + self.mean
