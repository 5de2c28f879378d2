"""`assay predict --follow`: answers to a stream, written as its rows arrive."""

from __future__ import annotations

import io
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import BadParameter, Option

from assay.output import progress

if TYPE_CHECKING:
    from assay_core.models.model import Model
    from assay_requester.streaming.scoring import Scored, StreamScorer

Follow = Annotated[
    bool, Option("--follow", help="Answer each row of standard input or MQTT as it arrives.")
]
Broker = Annotated[
    str | None, Option("--mqtt", metavar="URL", help="With --follow: mqtt[s]://[USER@]HOST[:PORT].")
]
Topic = Annotated[str | None, Option(help="With --mqtt: a topic whose messages are JSON.")]
DriftRate = Annotated[
    float, Option(min=1e-12, max=0.1, help="With --follow: false drift alarms for each 100 rows.")
]


@dataclass(frozen=True)
class Origin:
    """Where a stream comes from: a broker, a named pipe or file, or else standard input."""

    file: Path | None = None
    broker: str | None = None
    topic: str | None = None
    password_file: Path | None = None
    ca_file: Path | None = None

    def scored(self, model: Model, scorer: StreamScorer) -> Iterator[Scored]:
        from assay_core.data.mqtt import Subscription
        from assay_core.data.servers import Server
        from assay_requester.streaming.arrivals import Pipe, messages

        if self.broker and self.topic:
            server = Server.at(self.broker, self.password_file, self.ca_file)
            for arrivals in messages(Subscription(server, self.topic), progress):
                yield from scorer.score(arrivals)
            return
        piped = self.file is None or str(self.file) == "-"
        with io.FileIO(sys.stdin.fileno() if piped else str(self.file), closefd=not piped) as file:
            pipe = Pipe(file.read, model.inputs)
            for arrivals in pipe:
                yield from scorer.score(arrivals, pipe.separator)


def follow(
    model: Model,
    origin: Origin,
    rate: float,
    threshold: float | None,
    label: str | None,
    as_json: bool,
) -> None:
    """Until the stream ends, the reader leaves, or the user interrupts."""
    from pydantic_core import to_json

    from assay_core.base.spreadsheet import csv_of_columns
    from assay_requester.streaming.drift import WINDOW
    from assay_requester.streaming.scoring import StreamScorer

    if origin != Origin(origin.file) and (origin.file or not (origin.broker and origin.topic)):
        raise BadParameter("For MQTT give both --mqtt and --topic, and no FILE.")
    scorer = StreamScorer(model, progress, rate, threshold, label)
    progress(
        f"Watching for drift. Where the inputs are about normal, expect at most one false alarm "
        f"in {WINDOW / rate:,.0f} rows."
        if scorer.drift.names
        else "The model has no numbers among its inputs, so drift is not watched for."
    )
    try:
        with suppress(KeyboardInterrupt):
            for number, scored in enumerate(origin.scored(model, scorer)):
                if as_json:
                    lines = (to_json(each, ensure_ascii=True) for each in scored.objects())
                    text = b"\n".join(lines).decode() + "\n"
                else:
                    names, columns = scored.sheet()
                    text = csv_of_columns(names, columns)
                    text = text.removeprefix(csv_of_columns(names, [])) if number else text
                sys.stdout.write(text)
                sys.stdout.flush()
    except BrokenPipeError:  # Or Python would fail on it again when it ends.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
