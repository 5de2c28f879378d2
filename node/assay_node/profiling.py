"""Making a data set's profile, which is paid for like any other release."""

from __future__ import annotations

from itertools import count

from assay_core.learning.learner import Asking, Result
from assay_core.protocol.calls import Released
from assay_node.door import Door


def answer_alone(asking: Asking[Result], door: Door) -> Result:
    """Put each step through the door, and send back what came out. No row count is known."""
    numbers = count()
    try:
        step = next(asking)
        while True:
            released = Released(step, "gaussian")
            released.add(0, door.release(step, next(numbers), step.name))
            step = asking.send(released.pool({0: 1.0}))
    except StopIteration as stop:
        result: Result = stop.value
        return result
