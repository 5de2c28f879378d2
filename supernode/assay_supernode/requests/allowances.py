"""What a requester can still spend on each data set. Only its provider knows the quota."""

from __future__ import annotations

import asyncio
from collections import defaultdict
from collections.abc import Iterable

from assay_core.chain.history import DatasetRecord, History
from assay_core.privacy.accounting import THRESHOLD_REMAINDER
from assay_core.protocol.grants import Grant
from assay_core.protocol.messages import AllowanceEnquiry, Allowances
from assay_core.protocol.requests import Allowance
from assay_supernode.jobs.links import Links

_ANSWER_SECONDS = 3.0
_REMEMBERED = 10_000


class AllowanceReader:
    """Asks the providers. One that is away keeps its last answer until its budget changes."""

    def __init__(self, links: Links) -> None:
        self._links = links
        self._last: dict[tuple[str, int, str], tuple[DatasetRecord, Allowance]] = {}

    async def read(
        self,
        history: History,
        grant: Grant,
        datasets: Iterable[str],
        remainder: int = THRESHOLD_REMAINDER,
    ) -> dict[str, Allowance]:
        """By data set. Those whose allowance is not known are left out."""
        records = [history.datasets[dataset] for dataset in datasets]
        owned = defaultdict(list)
        for record in records:
            owned[history.members[record.provider].address].append(record)

        async def ask(owner: str, own: list[DatasetRecord]) -> None:
            ids = tuple(record.id for record in own)
            question = AllowanceEnquiry(datasets=ids, grant=grant, remainder=remainder)
            answer = await self._links.ask(owner, question, _ANSWER_SECONDS, patience=0)
            for record in own:
                if isinstance(answer, Allowances) and record.id in answer.allowances:
                    self._last[grant.id, remainder, record.id] = (
                        record,
                        answer.allowances[record.id],
                    )

        if len(self._last) > _REMEMBERED:
            self._last.clear()
        await asyncio.gather(*(ask(owner, own) for owner, own in owned.items()))
        known = ((r, self._last.get((grant.id, remainder, r.id))) for r in records)
        return {record.id: last[1] for record, last in known if last and last[0] == record}
