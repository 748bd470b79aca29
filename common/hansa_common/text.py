"""Text files as people save them."""

from pathlib import Path

import charset_normalizer

from hansa_common.errors import InputError


def read_text(path: Path) -> str:
    # With every encoding to choose from, small files are misread. Even among these, UTF-8 can lose to Windows-1252.
    matches = charset_normalizer.from_path(path, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1)
    match = max(matches, key=lambda found: "utf_8" in found.could_be_from_charset, default=None)
    if match is None:
        raise InputError(f"{path.name} is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8.")
    return str(match)
