"""`assay node connect`, `disconnect` and `set-aside`: data sets that a live source feeds."""

from __future__ import annotations

import json
import re
from typing import Annotated

from typer import Argument, BadParameter, Option

from assay.commands.datasets import Name
from assay.options import HOME, CaFile, Home, Json, PasswordFile
from assay.output import emit, say

_SECONDS = {"ms": 0.001, "s": 1, "min": 60, "h": 3_600, "d": 86_400}
_URL = "A database's URL, mqtt[s]://HOST or opc.tcp://HOST:PORT. It may name a user, as USER@HOST."


def connect(
    name: Name,
    url: Annotated[str, Argument(help=_URL)],
    query: Annotated[
        str | None, Option(help="SQL that selects the rows. It may use the time :since.")
    ] = None,
    topic: Annotated[str | None, Option(help="An MQTT topic whose messages are JSON.")] = None,
    node: Annotated[
        list[str] | None,
        Option(metavar="[MACHINE:]COLUMN=NODE", help="An OPC UA variable. Repeat for each."),
    ] = None,
    every: Annotated[str, Option(metavar="DURATION", help="How often rows are added.")] = "1h",
    late: Annotated[
        str, Option(metavar="DURATION", help="How far each reading goes back, for late rows.")
    ] = "1d",
    step: Annotated[
        str, Option(metavar="DURATION", help="OPC UA values within one step share a row.")
    ] = "1s",
    key: Annotated[
        list[str] | None, Option(help="A column that identifies a row. By default, ids and times.")
    ] = None,
    password_file: PasswordFile = None,
    ca_file: CaFile = None,
    security: Annotated[
        str | None, Option(metavar="POLICY,MODE,CERT,KEY[,SERVER_CERT]", help="For OPC UA.")
    ] = None,
    home: Home = HOME,
    as_json: Json = False,
) -> None:
    """Have the running provider add a source's new rows to a data set, on a schedule."""
    from assay_core.data.servers import Server
    from assay_node.datasets.store import Datasets
    from assay_node.sources import connecting
    from assay_node.sources.opc_ua import History
    from assay_node.sources.source import Topic
    from assay_node.sources.sql import Query

    server, scheme = Server.at(url, password_file, ca_file), url.partition("://")[0]
    wanted = {"mqtt": "--topic", "mqtts": "--topic", "opc.tcp": "--node"}.get(scheme, "--query")
    given = {"--query": query, "--topic": topic, "--node": node}
    if [option for option, value in given.items() if value] != [wanted]:
        raise BadParameter(f"This kind of URL needs {wanted}, and only that of {', '.join(given)}.")
    if (ca_file and not topic) or (security and not node):
        raise BadParameter("--ca-file is for MQTT, and --security is for OPC UA.")
    schedule = _seconds(every, "--every", 1), _seconds(late, "--late", 0)
    dataset = (store := Datasets(home / "datasets")).named(name)
    origin: Query | Topic | History
    if topic:
        origin = connecting.topic_for(store, dataset, server, topic)
    elif node:
        width = _seconds(step, "--step", 0.001)
        origin = connecting.history_for(dataset.manifest, server, node, width, security)
    else:
        origin = Query(server=server, query=query or "")
    source = connecting.connect(store, dataset, origin, key or (), *schedule)
    emit(
        {"name": dataset.manifest.name, "source": source.model_dump(mode="json")},
        as_json,
        f"Connected {dataset.manifest.name}. The running provider adds new rows every {every}, "
        f"and tells rows apart by {', '.join(source.key)}.\n"
        "Public: the times of this schedule. Not public: the source, and whether it had rows.",
    )


def disconnect(
    name: Name,
    discard: Annotated[
        bool, Option("--discard", help="Delete received rows that are not yet stored.")
    ] = False,
    home: Home = HOME,
    as_json: Json = False,
) -> None:
    """Stop reading a data set's source. Its rows stay."""
    from assay_node.datasets.store import Datasets
    from assay_node.sources import connecting

    dataset = (store := Datasets(home / "datasets")).named(name)
    connecting.disconnect(store, dataset, discard)
    emit({"name": dataset.manifest.name}, as_json, f"Disconnected {dataset.manifest.name}.")


def set_aside(
    name: Name,
    clear: Annotated[bool, Option("--clear", help="Delete them afterwards.")] = False,
    home: Home = HOME,
    as_json: Json = False,
) -> None:
    """Print a source's rows that were not stored, as JSON lines, each with its cause."""
    from assay_node.datasets.store import Datasets
    from assay_node.sources.connecting import source_of
    from assay_node.sources.inbox import Inbox

    dataset = (store := Datasets(home / "datasets")).named(name)
    source_of(store, dataset)
    inbox = Inbox(store.source_folder(dataset.id))
    rows = [
        record | {"set_aside": cause, "set_aside_detail": detail}
        for record, cause, detail in inbox.all_set_aside()
    ]

    def show(_: object) -> None:
        for row in rows:
            say(json.dumps(row))

    emit({"rows": rows}, as_json, show)
    if clear:
        inbox.forget_set_aside()


def _seconds(text: str, option: str, least: float) -> float:
    found = re.fullmatch(r"(\d{1,6}(?:\.\d+)?) ?(ms|s|min|h|d)", text.strip())
    if found and (seconds := round(float(found[1]) * _SECONDS[found[2]], 6)) >= least:
        return seconds
    raise BadParameter(
        f"Give a duration of at least {least:g}s, such as 30s, 15min, 1h or 7d.", param_hint=option
    )


COMMANDS = (connect, disconnect, set_aside)
