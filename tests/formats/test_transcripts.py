"""If this fails, transcripts replay differently: undo the change, or raise their version."""

import json
import zlib

import pytest

from assay_core.protocol.replay import Replay
from assay_core.protocol.transcript import Transcript
from assay_core.protocol.wire import unpack
from tests.formats.recording import DEPLOYMENT, FOLDER, JOBS, outcome


@pytest.mark.parametrize("name", JOBS)
def test_a_recorded_transcript_replays_to_the_same_bytes(name):
    content = zlib.decompress((FOLDER / f"{name}.transcript.zz").read_bytes())
    replay = Replay.of(DEPLOYMENT, unpack(Transcript, content))
    assert outcome(replay) == json.loads((FOLDER / "outcomes.json").read_text())[name]
