"""`assay budget` and `assay audit`. Both read the chain, and need no supernode."""

from __future__ import annotations

import csv
import sys
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from assay.commands.models import ModelFile
from assay.options import HOME, Home, Json
from assay.output import as_text_cell, emit, progress, say, table

Day = Annotated[datetime | None, Option(formats=["%Y-%m-%d"], help="In UTC. The day counts.")]


def verify(model: ModelFile, home: Home = HOME, as_json: Json = False) -> None:
    """Say which block, if any, committed to this file."""
    from assay_core.home import Home as MemberHome
    from assay_requester.verification import verify_model

    block = verify_model(MemberHome(home).network.chain(), model.read_bytes())

    def show(_: object) -> None:
        say(f"Block {block['number']} of {block['time']} commits to {block['model']}")
        say(f"Asked by {block['requester']}, for: {block['purpose'] or '(no purpose stated)'}")
        say(f"Trained by {', '.join(provider['name'] for provider in block['providers'])}")
        say(f"Signed by {len(block['votes'])} of them, and sent by {block['leader']}")

    emit({"ok": True, "sha256": block["model"], "block": block}, as_json, show)


def budget(home: Home = HOME, as_json: Json = False) -> None:
    """Show what each data set has spent, at δ = 1e-5."""
    emit(budgets(home), as_json, show_budgets)


def budgets(home: Path) -> dict[str, Any]:
    from assay_core.home import Home as MemberHome
    from assay_core.reports import budget_report

    found = MemberHome(home).network.chain().history().datasets.values()
    return {
        "datasets": [budget_report(d) for d in sorted(found, key=lambda d: (d.name, d.provider))]
    }


def show_budgets(document: dict[str, Any]) -> None:
    fields = ("name", "provider", "epsilon_spent", "epsilon_limit", "jobs_left")
    table(
        ["data set", "provider", "ε spent", "ε limit", "jobs left at ε = 1"],
        [[dataset[field] for field in fields] for dataset in document["datasets"]],
    )


def audit(
    rpc: Annotated[str | None, Option(metavar="URL", help="Read the chain from here.")] = None,
    replay: Annotated[bool, Option("--replay", help="Also replay every transcript.")] = False,
    provider: Annotated[str | None, Option(help="List only this provider's records.")] = None,
    since: Day = None,
    until: Day = None,
    as_csv: Annotated[bool, Option("--csv", help="Print the share records as CSV.")] = False,
    home: Home = HOME,
    as_json: Json = False,
) -> None:
    """Verify the whole history, and list the share records."""
    from assay_core.errors import NotFoundError
    from assay_core.home import Home as MemberHome
    from assay_core.reports import share_records
    from assay_requester import audit as auditing
    from assay_requester.client import Client

    member = MemberHome(home)
    fetch = Client.from_home(home).fetch if replay else None
    found = auditing.audit(member.network.chain(rpc=rpc), fetch)
    if provider is not None and provider not in found.history.members:
        known = ", ".join(sorted({d.provider for d in found.history.datasets.values()}))
        raise NotFoundError(
            "unknown_member", f"{provider!r} was never a member. Providers: {known}"
        )
    records = share_records(
        found.history,
        provider,
        since.date() if since else None,
        until.date() if until else None,
        reader=member.key if member.key_file.exists() else None,
    )
    document = {
        "ok": not found.problems,
        "blocks": len(found.history.blocks),
        "replayed": replay,
        "shares": [record.model_dump(mode="json") for record in records],
        "problems": [problem.model_dump() for problem in found.problems],
    }
    emit(document, as_json, _show_csv if as_csv else show_audit)
    if found.problems:
        raise typer.Exit(1)


def show_audit(document: dict[str, Any]) -> None:
    fields = ("time", "provider", "dataset", "requester", "purpose", "outcome", "epsilon", "block")
    rows = [
        [*(share[field] for field in fields), "expelled" if share["expelled"] else share["cause"]]
        for share in document["shares"]
    ]
    table([*fields, ""], rows)
    for line in _verdict(document):
        say(line)


def _show_csv(document: dict[str, Any]) -> None:
    from assay_core.reports import ShareRecord

    rows = csv.writer(sys.stdout)
    rows.writerow(ShareRecord.model_fields)
    for share in document["shares"]:
        cells = ("; ".join(v) if isinstance(v, list) else v for v in share.values())
        rows.writerow(map(as_text_cell, cells))
    for line in _verdict(document):
        progress(line)


def _verdict(document: dict[str, Any]) -> list[str]:
    if document["ok"]:
        checked = (
            "signatures, budgets and transcripts"
            if document["replayed"]
            else "signatures and budgets"
        )
        return [f"The audit is clean. Blocks: {document['blocks']}. Checked: {checked}."]
    return [f"Problem ({problem['code']}): {problem['detail']}" for problem in document["problems"]]


COMMANDS = (verify, budget, audit)
