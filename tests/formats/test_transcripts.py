"""If this fails, transcripts replay differently: undo the change, or raise their version."""

import json
import zlib
from pathlib import Path

import pytest

from assay_core.protocol.replay import Replay
from assay_core.protocol.transcript import Transcript
from assay_core.protocol.wire import unpack
from tests.formats.recording import DEPLOYMENT, FOLDERS, outcome


@pytest.mark.parametrize(("folder", "name"), [(f, name) for f in FOLDERS for name in FOLDERS[f]])
def test_a_recorded_transcript_replays_to_the_same_bytes(folder, name):
    folder = Path(__file__).parent / folder
    content = zlib.decompress((folder / f"{name}.transcript.zz").read_bytes())
    replay = Replay.of(DEPLOYMENT, unpack(Transcript, content))
    assert outcome(replay) == json.loads((folder / "outcomes.json").read_text())[name]
