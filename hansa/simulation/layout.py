"""Where the homes lie in a simulation's folder."""

from pathlib import Path

from hansa_common.job.parties import COORDINATOR

MANIFEST = "simulation.json"
HOMES = "homes"


def home_in(folder: Path, party: str = COORDINATOR) -> Path:
    """A party's home, if the folder is a simulation's. Otherwise the folder is taken to be the home."""
    return folder / HOMES / party if (folder / MANIFEST).exists() else folder
