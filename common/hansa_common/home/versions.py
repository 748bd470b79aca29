"""The version that every stored format carries."""

from pathlib import Path
from typing import Self

from pydantic import BaseModel

from hansa_common.errors import InputError

FORMAT = 1


def check_format(version: int, path: Path) -> None:
    if version > FORMAT:
        raise InputError(
            f"{path} was written by a newer hansa (format {version}; this one reads up to {FORMAT}). Upgrade hansa."
        )


class Stored(BaseModel):
    """A JSON file."""

    format: int = FORMAT

    @classmethod
    def parse(cls, data: bytes, path: Path) -> Self:
        """The version comes first, since a newer file may differ in all else."""
        check_format(Stored.model_validate_json(data).format, path)
        return cls.model_validate_json(data)
