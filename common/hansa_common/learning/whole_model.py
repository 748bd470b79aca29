"""A network from a row to its prediction, with all that is needed to use it."""

from dataclasses import dataclass

from torch import nn

from hansa_common import seeds
from hansa_common.arrays import Array, Weights, layout_of
from hansa_common.data.encoding import Encoding
from hansa_common.data.examples import Examples
from hansa_common.data.labels import Target
from hansa_common.errors import InputError
from hansa_common.home.state_file import State
from hansa_common.job.job import Job
from hansa_common.job.models import Mlp
from hansa_common.learning.metrics import Tally, tally
from hansa_common.learning.networks import build_predictor, infer, load_weights, weights_of
from hansa_common.learning.objective import predictions_of
from hansa_common.listing import Listing


@dataclass(frozen=True)
class WholeModel:
    job: Job
    encoding: Encoding
    target: Target
    network: nn.Module

    @classmethod
    def build(cls, job: Job, encoding: Encoding, target: Target, listing: Listing) -> "WholeModel":
        """Every party gets the same first weights, so those that are frozen need never travel."""
        seed = seeds.derive(job.seed, "model")
        shape = encoding.input_shape()
        # Noise is added to every parameter, so a private model of a table has few by default.
        model = job.model or (Mlp(hidden=[]) if job.privacy and len(shape) == 1 else None)
        return cls(job, encoding, target, build_predictor(model, shape, target.outputs, listing, seed))

    @classmethod
    def from_state(cls, state: State, listing: Listing) -> "WholeModel":
        job, encoding = Job.model_validate(state["job"]), Encoding.model_validate(state["encoding"])
        model = cls.build(job, encoding, Target.model_validate(state["target"]), listing)
        load_weights(model.network, state["weights"])
        return model

    def state(self) -> State:
        return {"job": self.job, "encoding": self.encoding, "target": self.target, "weights": weights_of(self.network)}

    def parameter_names(self) -> list[str]:
        """Of the parameters that train."""
        return [name for name, tensor in self.network.named_parameters(remove_duplicate=False) if tensor.requires_grad]

    def shared(self) -> Weights:
        """Views of what training changes: those parameters, and buffers such as BatchNorm's."""
        frozen = {
            name for name, tensor in self.network.named_parameters(remove_duplicate=False) if not tensor.requires_grad
        }
        return {name: tensor.numpy() for name, tensor in self.network.state_dict().items() if name not in frozen}

    def load_shared(self, weights: Weights) -> None:
        own = self.shared()
        if layout_of(weights) != layout_of(own):
            raise InputError("the weights do not fit this party's network. Is a factory's code the same everywhere?")
        for name, array in own.items():
            array[...] = weights[name]

    def predict(self, x: Array) -> Array:
        return predictions_of(infer(self.network, x), self.target)

    def tally(self, examples: Examples, *, binned: bool = False) -> Tally:
        return tally(self.predict(examples.x), examples.labels, self.target, binned=binned)
