"""How sites' models become the next global model.

A strategy is an average, and then a rule for moving towards it. The rule moves parameters only. Buffers,
such as BatchNorm's, take the average itself, so variances stay non-negative and counters whole.
"""

import math
from collections.abc import Callable, Collection, Iterable

import numpy as np
import torch

from hansa_common.arrays import Array, Weights
from hansa_common.errors import InputError
from hansa_common.job.training import Strategy
from hansa_common.listing import Listing

Moments = dict[str, Array]
Weighted = Iterable[tuple[Weights, float]]  # each site's tensors and its share; the shares add up to 1


def mean(models: Weighted, settings: Strategy) -> Weights:
    """FedAvg (McMahan et al., 2017). It holds one site's model at a time."""
    total: Weights = {}
    for weights, share in models:
        for name, array in weights.items():
            if name in total and array.dtype == np.float32:
                torch.from_numpy(total[name]).add_(torch.from_numpy(array), alpha=share)  # in one pass, with no copy
            else:
                total[name] = np.asarray(total[name] + array * share if name in total else array * share)
        del weights, array
    return total


def median(models: Weighted, settings: Strategy) -> Weights:
    """The coordinate-wise median (Yin et al., 2018)."""
    return _by_coordinate(models, lambda values: np.median(values, axis=0))


def trimmed_mean(models: Weighted, settings: Strategy) -> Weights:
    """The coordinate-wise mean without the `trim` highest and lowest (Yin et al., 2018)."""

    def trimmed(values: Array) -> Array:
        # Rounded up, or with few sites nothing would be trimmed at all.
        cut = min(math.ceil(settings.trim * len(values) - 1e-9), (len(values) - 1) // 2)
        return np.asarray(np.sort(values, axis=0)[cut : len(values) - cut].mean(axis=0))

    return _by_coordinate(models, trimmed)


def _by_coordinate(models: Weighted, statistic: Callable[[Array], Array]) -> Weights:
    every = [weights for weights, _ in models]
    return {name: np.asarray(statistic(np.stack([weights[name] for weights in every]))) for name in every[0]}


def plain_step(change: Array, moments: Moments, settings: Strategy) -> Array:
    return change * (settings.lr or 1)


def momentum_step(change: Array, moments: Moments, settings: Strategy) -> Array:
    """FedAvgM (Hsu et al., 2019)."""
    moments["velocity"] = settings.momentum * moments.get("velocity", 0) + change
    return moments["velocity"] * (settings.lr or 1)


def adaptive_step(change: Array, moments: Moments, settings: Strategy) -> Array:
    """FedAdam and FedYogi (Reddi et al., 2021, algorithm 2)."""
    square = moments.get("square", settings.tau**2)
    gap = square - change**2
    moments["square"] = square - (1 - settings.decay) * (
        change**2 * np.sign(gap) if settings.name == "fedyogi" else gap
    )
    moments["mean"] = settings.momentum * moments.get("mean", 0) + (1 - settings.momentum) * change
    return np.asarray((settings.lr or 0.01) * moments["mean"] / (np.sqrt(moments["square"]) + settings.tau))


_AVERAGES = {"median": median, "trimmed_mean": trimmed_mean}
_STEPS = {"fedavgm": momentum_step, "fedadam": adaptive_step, "fedyogi": adaptive_step, "scaffold": plain_step}


def average(models: Weighted, settings: Strategy) -> Weights:
    return _AVERAGES.get(settings.name, mean)(models, settings)


def advance(
    weights: Weights, averaged: Weights, moments: dict[str, Moments], parameters: Collection[str], settings: Strategy
) -> Weights:
    """The next global model. It updates `moments`."""
    step, moved = _STEPS.get(settings.name), {}
    for name, before in weights.items():
        after = averaged[name]
        if step and name in parameters:
            after = before + step(after - before, moments.setdefault(name, {}), settings)
        moved[name] = np.asarray(after if before.dtype.kind == "f" else np.rint(after), before.dtype)
    return moved


def own_average(listing: Listing, factory: str, weights: Weights, models: Weighted, state: Moments) -> Weights:
    """A user's strategy. It may keep arrays in `state`, which checkpoints save."""
    role = "a function from the global weights, the sites' (weights, share) pairs and a dict for state, to new weights"
    made = listing.function(factory, role)({name: array.copy() for name, array in weights.items()}, models, state)
    shapes = {name: np.shape(array) for name, array in made.items()} if isinstance(made, dict) else None
    if shapes != {name: array.shape for name, array in weights.items()}:
        raise InputError(
            f'the strategy "{factory}" must return arrays with the names and shapes of the global weights.'
        )
    state.update({name: np.asarray(value) for name, value in state.items()})
    if any(array.dtype.kind not in "buif" for array in state.values()):
        raise InputError(f'the strategy "{factory}" may keep only numbers and arrays of them in its state.')
    return {name: np.asarray(array) for name, array in made.items()}
