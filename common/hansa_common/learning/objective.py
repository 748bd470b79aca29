"""How a network's outputs relate to the label: the loss, and the predictions."""

import numpy as np
import torch
from torch.nn import functional

from hansa_common.arrays import Array
from hansa_common.data.labels import Target


def loss_of(logits: torch.Tensor, labels: Array, target: Target) -> torch.Tensor:
    """The mean over rows. A number is learned in standard units, so one learning rate suits any scale."""
    if target.task == "regression":
        standard = ((labels - target.mean) / target.deviation).astype(np.float32)
        return functional.mse_loss(logits, torch.from_numpy(standard[:, None]))
    if target.outputs == 1:
        return functional.binary_cross_entropy_with_logits(logits, torch.from_numpy(labels.astype(np.float32)[:, None]))
    return functional.cross_entropy(logits, torch.from_numpy(labels))


def predictions_of(logits: Array, target: Target) -> Array:
    """A probability for each row and class, or a number for each row in the label's own unit."""
    exact = logits.astype(np.float64)
    if target.task == "regression":
        return exact[:, 0] * target.deviation + target.mean
    both = np.hstack([np.zeros_like(exact), exact]) if target.outputs == 1 else exact
    return torch.softmax(torch.from_numpy(both), dim=1).numpy()


def calibrating_offset(logits: Array, labels: Array, target: Target) -> Array:
    """What to add to the logits so that, on these rows, each class's mean probability is its true rate."""
    offset = np.zeros(target.outputs)
    if target.task == "classification":
        rates = np.maximum(np.bincount(labels, minlength=len(target.classes)), 0.5)
        rates = rates / rates.sum()
        for _ in range(200):
            means = np.maximum(predictions_of(logits + offset, target).mean(axis=0), 1e-12)
            step = np.log(rates / means)
            offset += step[1] - step[0] if target.outputs == 1 else step
            if np.abs(step).max() < 1e-4:
                break
    return offset.astype(np.float32)
