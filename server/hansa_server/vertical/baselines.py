"""The job's own architecture, trained in one process on some of the parties' columns."""

from collections.abc import Mapping

import numpy as np

from hansa_common.arrays import Array
from hansa_common.job.job import Job
from hansa_common.learning.encoder import Encoder
from hansa_common.learning.metrics import Metrics, score
from hansa_common.learning.objective import class_rates
from hansa_common.listing import Listing
from hansa_server.history import History
from hansa_server.monitor import Monitor
from hansa_server.vertical.cohort import Cohort
from hansa_server.vertical.epochs import calibrate, test_metrics, train_epochs
from hansa_server.vertical.model import SplitModel
from hansa_server.vertical.split_network import SplitNetwork


def train_alone(
    features: Mapping[str, Array], cohort: Cohort, job: Job, listing: Listing, monitor: Monitor
) -> tuple[SplitModel, Metrics]:
    network = SplitNetwork(
        job, cohort.target, listing, {name: Encoder(x, job, name, listing) for name, x in features.items()}
    )
    for _ in train_epochs(network, cohort, History(), monitor, "training a baseline"):
        pass
    network.finish()
    offset = calibrate(network, cohort)
    return SplitModel.of(network, cohort.encoding, offset), test_metrics(network, offset, cohort)


def constant_guess(cohort: Cohort, rows: int) -> Array:
    """Every row gets the training rows' class rates, or their mean."""
    labels, target = cohort.labels[cohort.parts.train], cohort.target
    guess = labels.mean() if target.task == "regression" else class_rates(labels, target)
    return np.broadcast_to(guess, (rows, *np.shape(guess)))


def guess_without_features(cohort: Cohort) -> Metrics:
    truth = cohort.truth[cohort.scored(cohort.parts.test)]
    return score(constant_guess(cohort, len(truth)), truth, cohort.target)
