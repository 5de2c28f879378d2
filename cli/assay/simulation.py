"""A job in one process, through the real door and the real program, but with no network or chain.

For trying a learner or a defence, and for the accuracy benchmarks.
"""

from __future__ import annotations

import math
import tempfile
from collections.abc import Sequence
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from assay_core.data.manifest import Rows
from assay_core.learning.learner import Asking, Result
from assay_core.privacy.accounting import Cost, cost_of
from assay_core.privacy.steps import Examples
from assay_core.protocol.calls import Released
from assay_core.protocol.details import public_hex
from assay_core.protocol.program import Outcome, Program
from assay_core.protocol.task import Task
from assay_node.door import Door
from assay_node.ledger import Ledger, Use
from assay_node.masks import Masks
from assay_node.profiling import answer_alone


def simulate(task: Task, providers: Sequence[Rows | Examples], sealed: bool = False) -> Outcome:
    """Train on each provider's rows, which are named as in the task."""
    names = [f"provider-{seat + 1}" for seat in range(len(providers))]
    keys = [X25519PrivateKey.generate() for _ in names if sealed]
    publics = [public_hex(key) for key in keys]
    with tempfile.TemporaryDirectory() as folder:
        ledger = Ledger(Path(folder, "ledger.sqlite"))
        doors = [
            Door(
                ledger,
                _held(ledger, seat, task.cost),
                _fresh(rows),
                mechanism=task.mechanism,
                masks=Masks(keys[seat], seat, publics) if sealed else None,
            )
            for seat, rows in enumerate(providers)
        ]
        program = Program(task, task.cost, names, names if sealed else ()).run()
        call, number = next(program), 0
        try:
            while True:
                released = Released(call.step, task.mechanism)
                for seat in call.seats:
                    payload = doors[seat].release(call.step, number, str(number), call.seal)
                    released.add(seat, payload)
                call, number = program.send(released), number + 1
        except StopIteration as stop:
            outcome: Outcome = stop.value
            return outcome


def release_alone(asking: Asking[Result], rows: Rows, epsilon: float = 1.0) -> Result:
    """Answer steps from one provider's rows, as a provider does when it makes a profile."""
    with tempfile.TemporaryDirectory() as folder:
        ledger = Ledger(Path(folder, "ledger.sqlite"))
        job = _held(ledger, 0, cost_of(epsilon))
        return answer_alone(asking, Door(ledger, job, Examples(rows), held_out=0))


def _held(ledger: Ledger, seat: int, cost: Cost) -> str:
    ledger.hold(str(seat), Use(kind="job", dataset=str(seat)), cost, {}, math.inf)
    return str(seat)


def _fresh(rows: Rows | Examples) -> Examples:
    return Examples(rows.rows, rows.cache) if isinstance(rows, Examples) else Examples(rows)
