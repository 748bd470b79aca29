"""A party's own record of what left it."""

from collections.abc import Mapping

from hansa_common.home.database import Database

SCHEMA = """
CREATE TABLE releases (run TEXT, what TEXT, messages INTEGER NOT NULL, PRIMARY KEY (run, what));
"""


class Ledger:
    def __init__(self, database: Database) -> None:
        self._database = database

    def log(self, run: str, counts: Mapping[str, int]) -> None:
        with self._database.transaction():
            for what, messages in counts.items():
                self._database.execute(
                    "INSERT INTO releases VALUES (?, ?, ?) "
                    "ON CONFLICT DO UPDATE SET messages = messages + excluded.messages",
                    run,
                    what,
                    messages,
                )

    def releases(self, run: str) -> dict[str, int]:
        rows = self._database.execute("SELECT what, messages FROM releases WHERE run = ? ORDER BY rowid", run)
        return {row["what"]: row["messages"] for row in rows}
