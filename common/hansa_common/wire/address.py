"""HOST:PORT."""

from typing import NamedTuple
from urllib.parse import urlsplit

from hansa_common.errors import InputError


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> "Address":
        try:
            parts = urlsplit(f"//{text}")
            if parts.hostname and parts.port is not None and parts.netloc == text and "@" not in text:
                return cls(parts.hostname.encode("idna").decode(), parts.port)
        except ValueError:
            pass
        raise InputError(f'"{text[:100]}" is not an address. Write HOST:PORT, such as hansa.example.org:7443.')

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"
