"""The version that every stored format carries."""

from pathlib import Path

from hansa_common.errors import InputError

FORMAT = 1


def check_format(version: int, path: Path) -> None:
    if version > FORMAT:
        raise InputError(
            f"{path} was written by a newer hansa (format {version}; this one reads up to {FORMAT}). Upgrade hansa."
        )
