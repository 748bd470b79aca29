"""The files and the code that a party's operator allows jobs to use."""

import hashlib
import pkgutil
from collections.abc import Callable, Iterable
from pathlib import Path, PureWindowsPath
from typing import Any

from hansa_common.errors import InputError


def file_name(reference: str) -> str:
    """The last part of a path, whichever way its slashes lean."""
    return PureWindowsPath(reference).name


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class Listing:
    def __init__(self, files: Iterable[Path] = (), factories: Iterable[str] = ()) -> None:
        self.factories = set(factories)
        self.files: dict[str, Path] = {}
        for path in files:
            if self.files.setdefault(path.name, path.absolute()) != path.absolute():
                raise InputError(f"two --data files are named {path.name}. Jobs ask by name, so rename one.")
            self.path(path.name)

    def file(self, reference: str) -> Path:
        if not (path := self.path(reference)).is_file():
            raise InputError(f"{path.name} is a folder, and `data` is a file. List the file itself.")
        return path

    def path(self, reference: str) -> Path:
        name = file_name(reference)
        if name not in self.files:
            raise InputError(
                f"the job asks for {name}, which this party's operator has not listed. "
                f"Correct the job, or start the party with --data {name}."
            )
        if not self.files[name].exists():
            raise InputError(f"there is no file {name}. Put it in place, or correct the path to it.")
        return self.files[name]

    def factory(self, name: str) -> Callable[..., Any]:
        if name not in self.factories:
            raise InputError(
                f'the job asks to run the code "{name}", which this party\'s operator has not allowed. '
                f"If it is trusted, add --allow {name}."
            )
        try:
            found: Callable[..., Any] = pkgutil.resolve_name(name)
        except (ImportError, AttributeError, SyntaxError) as error:
            raise InputError(
                f'the factory "{name}" cannot be loaded: {error}. '
                "Put its module beside the job file, or on a deployed party's PYTHONPATH."
            ) from error
        return found
