"""Repeatable draws. Noise and keys never come from here."""

import hashlib

import numpy as np


def derive(seed: int, *purpose: object) -> int:
    """A seed of its own for each purpose, such as a party and a round."""
    text = "\0".join(str(part) for part in (seed, *purpose))
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:7])


def generator(seed: int, *purpose: object) -> np.random.Generator:
    return np.random.default_rng(derive(seed, *purpose))
