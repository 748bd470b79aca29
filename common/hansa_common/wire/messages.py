"""The messages of proto/hansa/v1/hansa.proto, where each is explained, with arrays for tensors."""

from dataclasses import dataclass, field

from hansa_common.arrays import Array


class Message:
    """A subclass has the name and the fields of its protobuf message."""


@dataclass(frozen=True)
class Done(Message):
    pass


@dataclass(frozen=True)
class Failure(Message):
    cause: str
    message: str = ""


@dataclass(frozen=True)
class Open(Message):
    job: str
    model: str = ""


@dataclass(frozen=True)
class Opened(Message):
    checkpoints: list[int] = field(default_factory=list)


@dataclass(frozen=True)
class Close(Message):
    status: str


@dataclass(frozen=True)
class Match(Message):
    points: Array
    start: int
    stop: int


@dataclass(frozen=True)
class Matched(Message):
    points: Array
    own: Array
    total: int


@dataclass(frozen=True)
class Align(Message):
    rows: Array
    train: Array


@dataclass(frozen=True)
class Aligned(Message):
    width: int


@dataclass(frozen=True)
class Encode(Message):
    gradient_rows: Array | None = None
    gradients: Array | None = None
    local_steps: int = 1
    rows: Array | None = None
    training: bool = False


@dataclass(frozen=True)
class Embeddings(Message):
    values: Array | None = None


@dataclass(frozen=True)
class Save(Message):
    step: int
    keep: bool


@dataclass(frozen=True)
class Restore(Message):
    step: int


@dataclass(frozen=True)
class Finish(Message):
    pass
