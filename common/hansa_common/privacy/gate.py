"""The only way out of a party.

`admit` checks a run against the site's policy. The gate then sends only what the run's plan lists, and lets each
noised value be drawn only once, after it has been paid for and before it can leave.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from hansa_common.arrays import Array
from hansa_common.errors import HansaError
from hansa_common.home.run_folder import RunFolder
from hansa_common.home.state_file import State
from hansa_common.job.job import Job
from hansa_common.listing import file_name
from hansa_common.privacy.budget import Budget
from hansa_common.privacy.ledger import Charge, Ledger
from hansa_common.privacy.plans import CONTROL, Plan, site_plan
from hansa_common.privacy.policy import Policy, Rules, refusal
from hansa_common.wire.messages import Message


@dataclass(frozen=True)
class Released:
    message: Message


def control(message: Message) -> Released:
    """Passes a message that derives from no rows, and so needs no admitted run."""
    if not isinstance(message, CONTROL):
        raise HansaError(f"{type(message).__name__} may not leave: the run's plan does not list it.")
    return Released(message)


class Purse:
    """A private run's budget at one site."""

    def __init__(self, job: Job, folder: RunFolder, file: str, policy: Policy, ledger: Ledger) -> None:
        self._budget, self._folder, self._ledger = Budget(job), folder, ledger
        dataset, self._rules = policy.for_file(file)
        self._files = policy.files_of(dataset)
        self._charge = Charge(folder.run, dataset, file, self._budget.privacy.epsilon, self._budget.privacy.delta)
        self._check(self._charge)

    def once(self, name: str, draw: Callable[[Budget], State]) -> State:
        """What `draw` gave the first time. It is on disk before it is returned, so a resumed run replays it."""
        stored = f"drawn/{name}"
        if not self._folder.has(stored):
            if self._ledger.was_drawn(self._folder.run, name):
                raise HansaError(f"it has drawn {name} for this run before, and will not again. Start a new run.")
            self._pay(self._charge)
            self._folder.save(draw(self._budget), stored)
        self._ledger.note_drawn(self._folder.run, name)
        return self._folder.load(stored)

    def forget(self, name: str) -> None:
        """Frees the disk. The value can then be neither replayed nor drawn again."""
        if self._ledger.was_drawn(self._folder.run, name):
            self._folder.remove(f"drawn/{name}")

    def once_for_each(self, ids: Sequence[str], people: Sequence[str], draw: Callable[[Budget, Array], Array]) -> Array:
        """Each id's answer, which it keeps for as long as the model lives. `draw` gets the places of the new ids.

        The run's charge covers each person's first answers, whenever they come. New rows of a person who has
        had answers cost the charge again, and the data set's epsilon is that of the person who has paid most.
        """
        scope = self._folder.run
        known = self._ledger.answers(scope, ids)
        new = np.array(list({one: place for place, one in enumerate(ids) if one not in known}.values()), np.int64)
        if len(new):
            before = self._ledger.occasions(scope, {people[place] for place in new})
            occasion = max(before.values(), default=0) + 1
            self._pay(self._charge if occasion == 1 else replace(self._charge, charge=f"{scope}, occasion {occasion}"))
            values = draw(self._budget, new).astype(np.float32)
            rows = [
                (ids[at], people[at], before.get(people[at], 0) + 1, value.tobytes())
                for at, value in zip(new, values, strict=True)
            ]
            self._ledger.keep_answers(scope, rows)
            known |= {row[0]: row[3] for row in rows}
        return np.array([np.frombuffer(known[one], np.float32) for one in ids], np.float32)

    def _pay(self, charge: Charge) -> None:
        # Not at admission, so that a job which another site refuses costs this one nothing.
        with self._ledger.database.transaction():
            self._check(charge)
            self._ledger.reserve(charge)

    def _check(self, charge: Charge) -> None:
        if self._rules.max_epsilon is None or any(paid["charge"] == charge.charge for paid in self._ledger.charges()):
            return
        spent = self._ledger.spent(charge.dataset, self._files)
        caps = (self._rules.max_epsilon, self._rules.max_delta)
        for name, before, asked, cap in zip(
            ("epsilon", "delta"), spent, (charge.epsilon, charge.delta), caps, strict=True
        ):
            if before + asked > cap * (1 + 1e-12):
                raise refusal(
                    f"{name} {before:g} spent + {asked:g} asked = {before + asked:g}, over `max_{name}` of {cap:g}",
                    f"At most {max(cap - before, 0):g} is left to ask for.",
                )


class Gate:
    def __init__(
        self, run: str, plan: Plan, ledger: Ledger, rules: Rules | None = None, purse: Purse | None = None
    ) -> None:
        self.rules = rules or Rules()
        self.ledger = ledger
        self._purse = purse
        self._run = run
        self._plan = plan
        self._unlogged: Counter[str] = Counter()
        self._logged: set[str] = set()

    @property
    def purse(self) -> Purse:
        if self._purse is None:
            raise HansaError("this run has no privacy budget.")
        return self._purse

    def release(self, message: Message) -> Released:
        words = self._plan.get(type(message))
        if words is None:
            return control(message)
        self._unlogged[words] += 1
        # The first of each kind is on record before it leaves. The rest are counted once an epoch.
        if words not in self._logged:
            self.flush()
        return Released(message)

    def flush(self) -> None:
        if self._unlogged:
            self.ledger.log(self._run, self._unlogged)
            self._logged.update(self._unlogged)
            self._unlogged.clear()


def admit(run: str, job: Job, site: str, trained: RunFolder, policy: Policy, ledger: Ledger) -> Gate:
    """`trained` is the run's own folder or, in a prediction, that of the run whose model it uses."""
    file = file_name(job.party(site).data or "")
    _, rules = policy.for_file(file)
    rules.check(job, site, predicting=trained.run != run)
    purse = Purse(job, trained, file, policy, ledger) if job.guarantees_privacy else None
    return Gate(run, site_plan(job), ledger, rules, purse)
