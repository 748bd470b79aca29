"""How a job's words find a file's columns."""

import re


def column_key(name: str) -> str:
    """Names that differ only in letter case, spaces or underscores are one name."""
    return re.sub(r"[\s_]+", "_", name.strip()).casefold()
