"""`assay node`, and its `run`, `page`, `log`, `requests`, `approve` and `deny`."""

from __future__ import annotations

import secrets
import sys
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Context, Option

from assay.options import HOME, Home, Json, has_subcommand
from assay.output import emit, log_to_stderr, say, table

if TYPE_CHECKING:
    from assay_node.site import Site

Id = Annotated[str, Argument(help="From `assay node requests`.")]


def overview(context: Context, home: Home = HOME, as_json: Json = False) -> None:
    """Run a provider, and look after its data sets. Alone, show what its policy lets leave."""
    if has_subcommand(context):
        return
    from assay_node.consent.disclosure import disclosure

    site = _site(home)
    sections = disclosure(site)

    def show(_: object) -> None:
        for heading, sentences in sections.items():
            say(heading)
            for sentence in sentences:
                say(textwrap.fill(sentence, 100, initial_indent="  - ", subsequent_indent="    "))
            say()
        say(f"Edit {site.policy_file} to change this. `assay node --help` lists the commands.")

    emit({"policy": site.policy.model_dump(mode="json"), "sections": sections}, as_json, show)


def run(
    heartbeat: Annotated[
        Path | None,
        Option(metavar="FILE", help="Touch it each second while linked."),
    ] = None,
    home: Home = HOME,
    as_json: Json = False,
) -> None:
    """Run the provider. It only dials out, and opens no port."""
    from assay_core.config.home import Home as MemberHome

    member = MemberHome(home)
    address, _ = member.key.address, member.network
    from assay_node import worker

    log_to_stderr()
    emit({"address": address}, as_json, lambda _: say(f"Starting the provider {address}"))
    worker.run(member, heartbeat=heartbeat)


def page(
    port: Annotated[int, Option(min=0, max=65_535, help="On 127.0.0.1. 0 takes a free one.")] = 0,
    home: Home = HOME,
    as_json: Json = False,
) -> None:
    """Serve the owner's page on this machine: budgets, requests to approve, and what has left."""
    from assay.owner.server import listen, serve
    from assay_core.base.disk import write_atomically

    site, token, link_file = _site(home), secrets.token_urlsafe(32), home / "page-link"
    with listen(port) as listener:
        url = "http://{}:{}/".format(*listener.getsockname())
        link = f"{url}#token={token}"  # A browser sends what follows # to no server.
        write_atomically(link_file, f"{link}\n".encode())
        where = link if sys.stdout.isatty() else f"the link in {link_file}"  # A pipe may be a log.
        said = f"Open {where}\nKeep it secret. It works until you stop this command with Ctrl+C."
        emit({"url": url, "link_file": str(link_file)}, as_json, said)
        serve(site, listener, token)


def log(
    releases: Annotated[bool, Option("--releases", help="A line for each release.")] = False,
    home: Home = HOME,
    as_json: Json = False,
) -> None:
    """List everything that ever left this provider, and what it cost."""
    from assay_node.overview import priced

    uses = [*map(priced, _site(home).ledger.log())]

    def show(_: object) -> None:
        if not uses:
            say("Nothing has left but the manifests.")
        elif releases:
            each = ("time", "name", "epsilon", "bytes", "sha256")
            rows = [(u["id"][:12], *(r[f] for f in each)) for u in uses for r in u["releases"]]
            table(["job", "time", "release", "ε", "bytes", "SHA-256"], rows)
        else:
            fields = ("time", "kind", "dataset", "requester", "purpose", "target", "epsilon")
            table(
                ["job", *fields, "releases", "bytes"],
                [(u["id"][:12], *(u[f] for f in fields), *_amount(u["releases"])) for u in uses],
            )

    emit({"uses": uses}, as_json, show)


def requests(home: Home = HOME, as_json: Json = False) -> None:
    """List the requests that the policy leaves to the owner."""
    found: list[dict[str, Any]] = _site(home).approvals.all()
    fields = ("id", "state", "requester", "purpose", "dataset", "target", "epsilon")
    rows = [(*(r[field] for field in fields), ", ".join(r["features"])) for r in found]

    def show(_: object) -> None:
        table([*fields, "features"], rows) if rows else say("No request is waiting.")
        for join in (request for request in found if "join" in request):
            say(f"{join['id']} is a join on {join['join']!r}. {join['disclosure']}")

    emit({"requests": found}, as_json, show)


def approve(id: Id, home: Home = HOME, as_json: Json = False) -> None:
    """Let a request through, once."""
    _site(home).approvals.decide(id, approve=True)
    emit({"id": id, "state": "approved"}, as_json, lambda _: say(f"Approved {id}."))


def deny(id: Id, home: Home = HOME, as_json: Json = False) -> None:
    """Refuse a request, and the same one whenever it comes again."""
    _site(home).approvals.decide(id, approve=False)
    emit({"id": id, "state": "denied"}, as_json, lambda _: say(f"Denied {id}."))


def _site(home: Path) -> Site:
    """A mistyped --home must not pass for a provider from which nothing has left."""
    from assay_core.base.errors import NotFoundError
    from assay_node.consent.policy import POLICY_FILE
    from assay_node.site import Site

    if not ((home / POLICY_FILE).exists() or (home / "datasets").exists()):
        raise NotFoundError(
            "no_provider",
            f"{home} is no provider's home. Name one with --home; a testbed's are in its nodes/.",
        )
    return Site(home)


def _amount(releases: list[dict[str, Any]]) -> tuple[int, int]:
    return len(releases), sum(release["bytes"] for release in releases)


COMMANDS = (run, page, log, requests, approve, deny)
