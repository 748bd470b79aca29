import math

from torch import nn


def build(input_shape: tuple[int, ...], output_size: int) -> nn.Module:
    """Each party's encoder: from a row of its own columns to an embedding."""
    return nn.Sequential(nn.Linear(math.prod(input_shape), 32), nn.GELU(), nn.Linear(32, output_size))
