"""Factories, as a user would write them."""

import numpy as np
import torch


def linear(shape, outputs):
    return torch.nn.Linear(shape[0], outputs)


def weighted_loss():
    return torch.nn.BCEWithLogitsLoss(pos_weight=torch.tensor(9.0))


def with_momentum():
    def combine(weights, sites, state):
        sites = list(sites)
        for name, before in weights.items():
            change = sum(own[name] * share for own, share in sites) - before
            state[name] = 0.9 * state.get(name, 0) + change
        return {name: before + state[name] for name, before in weights.items()}

    return combine


def log_debt():
    return lambda frame: frame.assign(debt=np.log(frame.debt))


def by_debt():
    return lambda frame: frame.sort_values("debt")


def upper_half():
    return lambda images: images[:, :4]
