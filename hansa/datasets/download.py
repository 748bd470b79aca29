"""Finds a published file in the user's folder, or downloads it once."""

import hashlib
import http.client
import io
import os
import shutil
import urllib.request
import zipfile
from dataclasses import dataclass
from pathlib import Path

from rich.console import Console
from rich.progress import Progress

from hansa_common import limits
from hansa_common.errors import InputError
from hansa_common.home.files import replacing


@dataclass(frozen=True)
class Published:
    folder: str
    name: str
    url: str
    md5: str  # the sum that its publisher gives: of the download, or else of the file inside it
    inside: tuple[str, ...] = ()  # the way down through zip archives


def locate(file: Published, folder: Path | None) -> Path:
    """A file in a folder that the user names is read as it is: distributions compress theirs anew."""
    if folder is None:
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "hansa" / file.folder
        if not (cache / file.name).exists():
            _download(file, cache)
        return cache / file.name
    for path in (folder / file.folder / file.name, folder / file.name):
        if path.is_file():
            return path
    raise InputError(
        f"{folder} holds no {file.folder}/{file.name}. Put it there, or leave out --datasets to download it."
    )


def _download(file: Published, cache: Path) -> None:
    archive = cache / f"{file.url.rpartition('/')[2]}.download"
    if not archive.exists():
        _fetch(file.url, archive)
    try:
        with replacing(cache / file.name) as partial:
            _unpack(archive, file.inside, partial)
            if file.md5 not in (_md5(archive), _md5(partial)):
                raise ValueError("wrong checksum")
    except (ValueError, KeyError, zipfile.BadZipFile) as error:
        archive.unlink()
        raise InputError(f"what {file.url} sent fails its checksum. Try again, or use --datasets FOLDER.") from error
    if not file.inside:  # an archive may hold other files that are still to be asked for
        archive.unlink()


def _fetch(url: str, path: Path) -> None:
    try:
        with (
            urllib.request.urlopen(url, timeout=30) as response,
            replacing(path) as partial,
            partial.open("wb") as output,
            Progress(console=Console(stderr=True)) as progress,
        ):
            task = progress.add_task(f"downloading {path.stem}", total=response.length)
            while block := response.read(2**16):
                progress.advance(task, output.write(block))
                if output.tell() > limits.ARCHIVE_BYTES:
                    raise OSError(f"it is larger than {limits.ARCHIVE_BYTES:,} bytes")
    except (OSError, http.client.HTTPException) as error:
        raise InputError(
            f"{url} cannot be downloaded: {error}. Fetch it another way, and name its folder with --datasets."
        ) from error


def _unpack(archive: Path, inside: tuple[str, ...], destination: Path) -> None:
    source: Path | io.BytesIO = archive
    for member in inside:
        with zipfile.ZipFile(source) as opened:
            if opened.getinfo(member).file_size > limits.GIB:
                raise ValueError("too large")
            source = io.BytesIO(opened.read(member))
    if isinstance(source, Path):
        shutil.copyfile(source, destination)
    else:
        destination.write_bytes(source.getbuffer())


def _md5(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()
