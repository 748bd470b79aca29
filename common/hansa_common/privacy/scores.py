"""Releases one score for each row: as a bin under randomised response, or with added noise.

A noisy histogram of the training rows' scores sets the bins or the bound. What leaves is the score that
the noisy answer implies under that histogram, so rows with different epsilons share one scale.
"""

import math

import numpy as np

from hansa_common.arrays import Array
from hansa_common.privacy.budget import Share
from hansa_common.privacy.mechanisms import Additive, RandomisedResponse

# Scores fit targets of unit size, and a weak encoder's lie near zero, so the cells are finest there.
_EDGES = np.sinh(np.linspace(-4.5, 4.5, 97)) / 10
_CENTRES = (_EDGES[1:] + _EDGES[:-1]) / 2
_TAIL = 0.05


def _cells(scores: Array) -> Array:
    return np.searchsorted(_EDGES[1:-1], np.nan_to_num(scores))


def noisy_prior(scores: Array, share: Share) -> Array:
    """The share of people in each cell, from one score each."""
    counts = share.noise.add_noise(np.bincount(_cells(scores), minlength=len(_CENTRES)).astype(float), math.sqrt(2))
    visible = np.where(counts > 2.5 * math.sqrt(2) * share.noise.multiplier, counts, 0)
    # With too few rows to see anything, scores are taken to be of their targets' order.
    weights = visible if np.count_nonzero(visible) > 3 else np.diff(_EDGES) * np.exp(-2 * _CENTRES**2)
    return np.asarray(weights / weights.sum())


def release_binned(scores: Array, prior: Array, epsilon: float, bins: int) -> Array:
    # Equal shares would lump the tail together, and equal widths the bulk. The root of the density lies between.
    spacing = np.sqrt(prior * np.diff(_EDGES))
    bin_of_cell = np.minimum((np.cumsum(spacing) - spacing / 2) / spacing.sum() * bins, bins - 1).astype(np.int64)
    mechanism = RandomisedResponse(epsilon, bins)
    answers = mechanism.release(bin_of_cell[_cells(scores)])
    likelihood = (1 - mechanism.redrawn) * (np.arange(bins)[:, None] == bin_of_cell) + mechanism.redrawn / bins
    return _implied(likelihood, prior)[answers]


def bins_for(epsilon: float) -> int:
    """More bins pay only while an answer is still mostly true."""
    return int(np.clip(round(math.exp(min(epsilon, 9) / 3)), 2, 16))


def release_noised(scores: Array, prior: Array, mechanism: Additive) -> Array:
    low, high = np.interp([_TAIL, 1 - _TAIL], np.append(0, np.cumsum(prior)), _EDGES)

    def bounded(values: Array) -> Array:
        return np.asarray(np.clip(2 * (values - low) / (high - low) - 1, -1, 1) * mechanism.clip)

    answers = mechanism.release(bounded(scores)[:, None])
    logs = mechanism.log_likelihood(answers - bounded(_CENTRES))
    return _implied(np.exp(logs - logs.max(axis=1, keepdims=True)), prior)


def _implied(likelihood: Array, prior: Array) -> Array:
    weights = likelihood * (prior + 1e-12)
    return np.asarray(weights @ _CENTRES / weights.sum(axis=1))
