"""Key agreement and mask streams, from PyNaCl and cryptography."""

import hashlib

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from nacl.public import Box, PrivateKey, PublicKey

from hansa_common.arrays import Array

SEED_BYTES = 16  # what Shamir's scheme in pycryptodome shares
_BLOCK_VALUES = 2**15  # small enough to stay in the processor's cache
_ZEROS = memoryview(bytes(8 * _BLOCK_VALUES))


def key_from(seed: bytes) -> PrivateKey:
    return PrivateKey.from_seed(hashlib.sha256(b"hansa mask key\0" + seed).digest())


def add_mask(vector: Array, key: bytes, *, subtract: bool = False, number: int = 0) -> None:
    """In place, modulo 2**64. The stream is AES in counter mode, and each `number` has a stream of its own."""
    stream = Cipher(algorithms.AES(key), modes.CTR(number.to_bytes(8) + bytes(8))).encryptor()
    block = np.empty(min(len(vector), _BLOCK_VALUES) + 2, np.uint64)
    for start in range(0, len(vector), _BLOCK_VALUES):
        part = vector[start : start + _BLOCK_VALUES]
        stream.update_into(_ZEROS[: part.nbytes], block.view(np.uint8).data)
        (np.subtract if subtract else np.add)(part, block[: len(part)], out=part)


def pair_key(own: PrivateKey, theirs: bytes) -> bytes:
    return Box(own, PublicKey(theirs)).shared_key()
