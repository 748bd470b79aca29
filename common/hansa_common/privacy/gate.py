"""The only way out of a party. A run is admitted with a plan, and nothing that the plan omits can be sent."""

from collections import Counter
from dataclasses import dataclass

from hansa_common.errors import HansaError
from hansa_common.privacy.ledger import Ledger
from hansa_common.privacy.plans import CONTROL, Plan
from hansa_common.wire.messages import Message


@dataclass(frozen=True)
class Released:
    message: Message


def control(message: Message) -> Released:
    """Passes a message that derives from no rows, and so needs no admitted run."""
    if not isinstance(message, CONTROL):
        raise HansaError(f"{type(message).__name__} may not leave: the run's plan does not list it.")
    return Released(message)


class Gate:
    def __init__(self, run: str, plan: Plan, ledger: Ledger) -> None:
        self._run = run
        self._plan = plan
        self._ledger = ledger
        self._unlogged: Counter[str] = Counter()
        self._logged: set[str] = set()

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
            self._ledger.log(self._run, self._unlogged)
            self._logged.update(self._unlogged)
            self._unlogged.clear()
