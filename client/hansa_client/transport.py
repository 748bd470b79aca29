"""A site's gRPC calls. It only ever dials out."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from queue import SimpleQueue

import grpc

from hansa_client.identity import Credentials
from hansa_common import limits
from hansa_common.errors import InputError
from hansa_common.wire import frames, options
from hansa_common.wire.address import Address
from hansa_common.wire.codec import WireError
from hansa_common.wire.frames import Incoming, Outgoing
from hansa_common.wire.hansa_pb2 import Frame, SigningRequest
from hansa_common.wire.hansa_pb2_grpc import CoordinatorStub

log = logging.getLogger(__name__)
_CALL_SECONDS = 20
_FINAL = (grpc.StatusCode.PERMISSION_DENIED, grpc.StatusCode.FAILED_PRECONDITION)


class Unreachable(Exception):
    """The call failed in a way that another try might not."""


@dataclass(frozen=True)
class Route:
    address: Address
    proxy: str | None = None


def enrol(route: Route, credentials: Credentials, request: bytes) -> bytes:
    with _stub(route, credentials) as stub:
        return bytes(stub.Enrol(SigningRequest(pem=request), timeout=_CALL_SECONDS, metadata=_metadata()).pem)


def renew(route: Route, credentials: Credentials) -> bytes:
    with _stub(route, credentials) as stub:
        return bytes(stub.Renew(SigningRequest(), timeout=_CALL_SECONDS, metadata=_metadata()).pem)


def converse(
    route: Route,
    credentials: Credentials,
    handle: Callable[[Incoming], Outgoing],
    connected: Callable[[], None],
) -> None:
    """Answers requests until the stream ends.

    The answering has a thread of its own, so that a site connects again at once even in a long epoch.
    """
    replies: SimpleQueue[Outgoing | None] = SimpleQueue()

    def answer() -> None:
        try:
            while request := frames.receive(requests, limits.MESSAGE_BYTES):
                replies.put(handle(request))
                del request  # it may be as large as a model
        except WireError as error:
            log.error("refused what the coordinator sent: %s", error)
        except grpc.RpcError:
            pass
        finally:
            requests.cancel()

    with _stub(route, credentials) as stub:
        requests = stub.Session(_frames_of(replies), metadata=_metadata())
        try:
            if options.PROTOCOL_KEY in dict(requests.initial_metadata() or ()):
                connected()
                threading.Thread(target=answer, daemon=True).start()
            if requests.code() != grpc.StatusCode.OK:
                raise requests
        finally:
            replies.put(None)


def _frames_of(replies: SimpleQueue[Outgoing | None]) -> Iterator[Frame]:
    while reply := replies.get():
        yield from reply.frames()
        del reply


def _metadata() -> list[tuple[str, str]]:
    return [(options.PROTOCOL_KEY, options.PROTOCOL)]


@contextmanager
def _stub(route: Route, credentials: Credentials) -> Iterator[CoordinatorStub]:
    tls = grpc.ssl_channel_credentials(credentials.authority, credentials.key, credentials.certificate)
    with grpc.secure_channel(f"dns:///{route.address}", tls, options.channel_options(route.proxy)) as channel:
        try:
            yield CoordinatorStub(channel)
        except grpc.RpcError as error:
            if error.code() in _FINAL:
                raise InputError(error.details()) from error
            if error.code() == grpc.StatusCode.UNIMPLEMENTED:
                raise InputError(
                    f"version mismatch: {route.address} does not speak hansa's protocol {options.PROTOCOL}. "
                    "Install the same version of hansa at both."
                ) from error
            raise Unreachable(error.details()) from error
