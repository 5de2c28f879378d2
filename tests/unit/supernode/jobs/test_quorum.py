import asyncio
from types import SimpleNamespace

import pytest

from assay_core.base.errors import AssayError, RefusedError
from assay_core.protocol.transcript import Release
from assay_supernode.jobs.quorum import QuorumCollector


def test_consents_released_behind_a_partition_get_one_new_job():
    """One owner never heard of it, and released the first step."""
    view = SimpleNamespace(latest=SimpleNamespace(jobs={}))
    request = SimpleNamespace(
        left_paid_job=False, waiting_for=lambda _: None, ask=SimpleNamespace(timeout=60)
    )
    job = SimpleNamespace(id="job", participants=[SimpleNamespace(name=n) for n in "abcde"])

    async def answer(seat):
        if seat:
            raise RefusedError("job_ended", "It has ended.")
        return Release(seat=0, payload=b"", signature="")

    for code in ("given_back", "no_quorum"):
        calls = {seat: answer(seat) for seat in range(5)}
        with pytest.raises(AssayError) as caught:
            asyncio.run(
                QuorumCollector(view, None, request, job).collect("the row count", calls, 4)
            )
        assert caught.value.code == code
