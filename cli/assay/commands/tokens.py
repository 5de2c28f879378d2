"""`assay token`, `assay token list` and `assay token revoke`."""

from __future__ import annotations

import math
import time
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

from assay.options import HOME, Home, Json, has_subcommand, member_home
from assay.output import emit, progress, table

if TYPE_CHECKING:
    from assay_core.protocol.grants import Grant


def token(
    context: typer.Context,
    days: Annotated[float, Option(min=0, max=3_650, help="How long it holds.")] = 30,
    epsilon: Annotated[
        float, Option(min=0, max=1_000, help="The most that it may spend at any one provider.")
    ] = 4,
    save: Annotated[bool, Option(help="Use it for this home's own commands.")] = True,
    signing: Annotated[
        bool,
        Option("--signing", help="Print the signing form, for the command or Python elsewhere."),
    ] = False,
    read_only: Annotated[
        bool, Option("--read-only", help="Print a URL that reads the chain, for cast or web3.")
    ] = False,
    home: Home = HOME,
    as_json: Json = False,
) -> None:
    """Issue a token in this member's name. Whoever holds it can ask as this member."""
    if has_subcommand(context):
        return
    if math.isnan(days + epsilon) or not (days and epsilon >= 0.01):
        raise typer.BadParameter("Give more than 0 --days, and an --epsilon of at least 0.01.")
    from assay.deployment.tokens import issue_token, reading_url
    from assay_core.base.disk import write_atomically
    from assay_core.protocol.grants import grant_in

    member = member_home(home)
    text = issue_token(member, member.chain(), days * 86_400, 0 if read_only else epsilon)
    summary = _summary(grant_in(text))
    if read_only:
        progress("Token {id} reads the chain until {expires}. Keep it secret.".format(**summary))
        emit({"rpc": (url := reading_url(member, text)), **summary}, as_json, url)
        return
    if save:
        write_atomically(member.token_file, text.encode())
    if signing:
        text = member.signing_token_file(text).read_text()
    progress("Token {id} holds until {expires}, for up to ε = {epsilon:g}.".format(**summary))
    emit({"token": text, **summary}, as_json, text)


def list_tokens(home: Home = HOME, as_json: Json = False) -> None:
    """List the tokens that this home has issued."""
    from assay.deployment.tokens import issued
    from assay_core.base.errors import UnauthorisedError

    member, found = member_home(home), []
    chain = member.network.chain()
    for grant in issued(member):
        try:
            grant.holder(chain)
            state = "valid"
        except UnauthorisedError as error:
            state = error.code
        found.append(_summary(grant) | {"state": state})
    rows = [list(entry.values()) for entry in found]
    emit({"tokens": found}, as_json, lambda _: table(["id", "expires", "ε limit", "state"], rows))


def revoke(
    token: Annotated[str, typer.Argument(help="The token, or its id.")],
    home: Home = HOME,
    as_json: Json = False,
) -> None:
    """End a token now, at every supernode and provider."""
    from assay.deployment.tokens import revoke_token

    summary = _summary(revoke_token(member_home(home), token))
    emit(summary, as_json, f"Revoked token {summary['id']}.")


def _summary(grant: Grant) -> dict[str, Any]:
    from assay.deployment.tokens import SHORT_ID
    from assay_core.privacy.accounting import epsilon_of

    return {
        "id": grant.id[:SHORT_ID],
        "expires": time.strftime("%FT%TZ", time.gmtime(grant.expiry)),
        "epsilon": round(epsilon_of(grant.limit), 3),
    }
