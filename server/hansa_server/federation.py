"""The one verb of every algorithm: ask sites, and read their replies."""

import time
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from typing import Generic, TypeVar

from hansa_common import limits
from hansa_common.errors import HansaError, InputError, listed
from hansa_common.privacy.gate import Gate
from hansa_common.wire.codec import WireError, body_name
from hansa_common.wire.frames import Incoming, Outgoing
from hansa_common.wire.messages import Failure, Message
from hansa_server.links import Inbox, Links, Posting
from hansa_server.monitor import Interrupted, Monitor

Reply = TypeVar("Reply", bound=Message)
_POLL_SECONDS = 0.2


class SiteRestarted(Exception):
    """A site has lost the run from its memory, so everyone goes back to a checkpoint."""


@dataclass
class Traffic:
    round_trips: int = 0
    bytes: int = 0


class Replies(Mapping[str, Reply], Generic[Reply]):
    """In the order of the sites' names. Each is loaded when it is read."""

    def __init__(self, received: dict[str, Incoming]) -> None:
        self._received = dict(sorted(received.items()))

    def __getitem__(self, site: str) -> Reply:
        try:
            return self._received[site].read()  # type: ignore[return-value]
        except WireError as error:
            raise WireError(f"{site}: {error}") from error

    def __iter__(self) -> Iterator[str]:
        return iter(self._received)

    def __len__(self) -> int:
        return len(self._received)


class Federation:
    def __init__(self, run: str, attempt: int, links: Links, gate: Gate, monitor: Monitor, wait_seconds: float) -> None:
        self.traffic = Traffic()
        self._run = run
        self._sequence = attempt << 32
        self._links = links
        self._gate = gate
        self._monitor = monitor
        self._wait_seconds = wait_seconds

    def ask(self, requests: Mapping[str, Message], expect: type[Reply]) -> Replies[Reply]:
        """Sends each site its request, and waits for all of them."""
        inbox: Inbox = SimpleQueue()
        received: dict[str, Incoming] = {}
        began = time.monotonic()
        try:
            sent = self._post(requests, inbox)
            while len(received) < len(requests):
                if self._monitor.interrupted:
                    raise Interrupted
                try:
                    site, reply = inbox.get(timeout=_POLL_SECONDS)
                except Empty:
                    self._check_absent([site for site in requests if site not in received], began)
                else:
                    received[site] = _accepted(site, reply, expect)
        finally:
            self._monitor.waiting_for = []
            for site in requests.keys() - received.keys():
                self._links[site].post(None)
        self.traffic.round_trips += bool(requests)
        self.traffic.bytes += sent + sum(reply.size for reply in received.values())
        return Replies(received)

    def tell(self, sites: Collection[str], message: Message, seconds: float) -> None:
        """Gives the sites that are connected a moment to take a message whose replies do not matter."""
        inbox: Inbox = SimpleQueue()
        present = self._links.connected().intersection(sites)
        self._post(dict.fromkeys(sites, message), inbox)
        deadline = time.monotonic() + seconds
        try:
            for _ in present:
                inbox.get(timeout=max(0, deadline - time.monotonic()))
        except Empty:
            pass

    def _post(self, requests: Mapping[str, Message], inbox: Inbox) -> int:
        self._sequence += 1
        packed: dict[int, Outgoing] = {}
        for site, request in requests.items():
            if id(request) not in packed:
                packed[id(request)] = Outgoing(self._run, self._sequence, self._gate.release(request))
            self._links[site].post(Posting(packed[id(request)], limits.REPLY_BYTES, inbox))
        return sum(packed[id(request)].size for request in requests.values())

    def _check_absent(self, missing: list[str], began: float) -> None:
        self._monitor.waiting_for = sorted(missing)
        now = time.monotonic()
        gone = [
            site for site in missing if now - max(self._links[site].absent_since or now, began) > self._wait_seconds
        ]
        if gone:
            raise HansaError(
                f"{listed(gone)}: not connected for {self._wait_seconds:g} seconds (`wait_seconds`). "
                f"Start the site, then resume run {self._run}."
            )


def _accepted(site: str, reply: Incoming | Exception, expect: type[Message]) -> Incoming:
    if isinstance(reply, HansaError):
        raise HansaError(f"{site}: {reply}")
    if isinstance(reply, Exception):
        raise reply
    if reply.header.WhichOneof("body") == body_name(expect.__name__):
        return reply
    failure = reply.read()
    if not isinstance(failure, Failure):
        raise HansaError(f"{site}: it answered with {type(failure).__name__} where {expect.__name__} was due.")
    if failure.cause == "lost":
        raise SiteRestarted(site)
    # A site's words end up on a terminal, so they lose their control characters.
    message = "".join(c if c.isprintable() or c == "\n" else " " for c in failure.message[:2000])
    raise (InputError if failure.cause == "input" else HansaError)(f"{site}: {message}")
