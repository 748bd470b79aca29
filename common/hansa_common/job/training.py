"""The keys under `train`."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from hansa_common.job.schema import AnyCase, FactoryName, Fraction, Schema

_SETTINGS = {
    "fedavg": (),
    "fedprox": ("mu",),
    "fedavgm": ("lr", "momentum"),
    "fedadam": ("lr", "momentum", "decay", "tau"),
    "fedyogi": ("lr", "momentum", "decay", "tau"),
    "scaffold": ("lr",),
    "median": (),
    "trimmed_mean": ("trim",),
}
PRIVATE_ROUNDS = 40
ONLY_FOR_ROUNDS = ("rounds", "local_epochs", "strategy", "sites_per_round", "quorum", "deadline_seconds")
ONLY_FOR_EPOCHS = ("epochs", "local_steps", "few_round_trips")


class Strategy(Schema):
    name: Annotated[str, AnyCase] = "fedavg"
    weighted: bool = True
    mu: NonNegativeFloat = 0.01
    lr: PositiveFloat | None = None
    momentum: Fraction = 0.9
    decay: Fraction = 0.99
    tau: PositiveFloat = 0.001
    trim: Annotated[float, Field(ge=0, lt=0.5)] = 0.2
    factory: FactoryName | None = None

    SHORT_FORM: ClassVar = {"enum": list(_SETTINGS)}

    @classmethod
    def expand(cls, value: Any) -> Any:
        return {"name": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _settings_fit(self) -> "Strategy":
        if self.name not in _SETTINGS:
            raise ValueError(f'there is no strategy "{self.name}". There are {", ".join(_SETTINGS)}.')
        if self.factory and self.name != "fedavg":
            raise ValueError("give a strategy's `name` or a `factory`, not both.")
        for key in self.changed():
            if key not in ("name", "weighted", "factory", *_SETTINGS[self.name]):
                raise ValueError(f"{self.name} has no setting `{key}`. Remove it.")
        return self


class Loss(Schema):
    factory: FactoryName


class Train(Schema):
    epochs: PositiveInt | None = None
    rounds: PositiveInt | None = None
    patience: PositiveInt | None = None
    batch_size: PositiveInt | None = None
    optimizer: Annotated[Literal["sgd", "adam", "rmsprop"], AnyCase] | None = None
    lr: PositiveFloat | None = None
    loss: Loss | None = None
    momentum: Fraction = 0
    weight_decay: NonNegativeFloat | None = None
    local_steps: Annotated[int, Field(gt=0, le=1000)] | None = None
    few_round_trips: bool = False

    alignment: NonNegativeFloat | None = None

    local_epochs: Annotated[int, Field(ge=0, le=1000)] = 1  # none measures the link alone
    strategy: Strategy = Strategy()
    sites_per_round: PositiveInt | None = None
    quorum: PositiveInt | None = None
    deadline_seconds: PositiveFloat | None = None

    @model_validator(mode="after")
    def _consistent(self) -> "Train":
        if self.momentum and self.optimizer in (None, "adam"):
            raise ValueError("adam has no `momentum`. Remove it, or choose sgd or rmsprop.")
        if self.deadline_seconds and not self.quorum:
            raise ValueError("`deadline_seconds` needs a `quorum`: how many sites are enough once it has passed.")
        return self
