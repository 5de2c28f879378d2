"""`assay admin`: deploying the contract, and who belongs to the consortium."""

from __future__ import annotations

from typing import Annotated

from typer import Argument, Option

from assay.commands.membership import Authority, RoleName
from assay.commands.serving import PlainHttp
from assay.options import HOME, Home, Json
from assay.output import emit, say, table

Name = Annotated[str, Argument(help="The member's name, which policies and share records use.")]
Address = Annotated[str, Argument(help="The address that `assay init` printed on its host.")]


def deploy(
    rpc: Annotated[str, Option(metavar="URL", help="The chain, as the members reach it.")],
    supernode: Annotated[
        list[str] | None,
        Option(metavar="URL", help="Where requesters ask. By default, all that the chain names."),
    ] = None,
    authority: Authority = None,
    plain_http: PlainHttp = False,
    home: Home = HOME,
    as_json: Json = False,
) -> None:
    """Create the contract, with this home's key as its admin, and write the network file."""
    from assay.deployment.joining import found, read_authority
    from assay_core.config.home import Home as MemberHome

    admin = MemberHome(home)
    network = found(admin, rpc, supernode or (), read_authority(authority), plain_http)
    emit(
        {"network_file": str(admin.network_file), **network.deployment.model_dump()},
        as_json,
        lambda _: say(f"Deployed. Give {admin.network_file} to every member, for `assay join`."),
    )


def admit(
    name: Name,
    address: Address,
    role: Annotated[list[RoleName], Option(help="Repeat for each.")],
    organisation: Annotated[
        str | None,
        Option(
            help="Who controls its key. A provider needs one: sealed mode counts organisations."
        ),
    ] = None,
    home: Home = HOME,
    as_json: Json = False,
) -> None:
    """Admit a member. For a known name and address, set its roles or undo its revocation."""
    from assay.deployment.addresses import parse_address
    from assay_core.base.errors import InputError
    from assay_core.config.home import Home as MemberHome

    address, chain = parse_address(address), MemberHome(home).chain()
    known = chain.member(address)
    if not organisation and RoleName.PROVIDER in role and not (known and "provider" in known.roles):
        raise InputError(
            "organisation_needed",
            f"Name the organisation that controls {name}, with --organisation. Sealed mode is "
            "private only if the providers of one company are known to belong together.",
        )
    organisation = organisation or (known.organisation if known else name)
    spellings = {m.organisation.casefold(): m.organisation for m in chain.members() if m != known}
    organisation = spellings.get(organisation.casefold(), organisation)
    if name == "*" or any(t != t.strip() or not t.isprintable() for t in (name, organisation)):
        raise InputError("bad_name", "A name is printable text with no space around it, and not *.")
    chain.admit(address, name, [each.value for each in role], organisation)
    emit(
        {"name": name, "address": address, "roles": role, "organisation": organisation},
        as_json,
        lambda _: say(f"Admitted {name} ({', '.join(role)})."),
    )


def revoke(name: Name, home: Home = HOME, as_json: Json = False) -> None:
    """From now on the member can do nothing. Its history stays."""
    from assay_core.config.home import Home as MemberHome

    MemberHome(home).chain().revoke(name)
    emit({"name": name, "active": False}, as_json, lambda _: say(f"Revoked {name}."))


def members(home: Home = HOME, as_json: Json = False) -> None:
    """List the members. Anyone who has joined may."""
    from assay_core.config.home import Home as MemberHome

    chain = MemberHome(home).network.chain()
    admin, found = chain.admin(), chain.members()

    def show(_: object) -> None:
        say(f"Admin: {admin}")
        table(
            ["name", "roles", "organisation", "address", "URL", ""],
            [
                (m.name, ", ".join(m.roles), m.organisation, m.address, m.url, "revoked" * gone)
                for m in found
                for gone in [not m.active]
            ],
        )

    emit({"admin": admin, "members": [m.model_dump(mode="json") for m in found]}, as_json, show)


def offer(address: Address, home: Home = HOME, as_json: Json = False) -> None:
    """Offer the admin's role to another key. A new offer replaces the last."""
    from assay.deployment.addresses import parse_address
    from assay_core.config.home import Home as MemberHome

    MemberHome(home).chain().offer_admin(address := parse_address(address))
    emit(
        {"offered_to": address},
        as_json,
        lambda _: say(f"You stay the admin until {address} runs `assay admin accept`."),
    )


def accept(home: Home = HOME, as_json: Json = False) -> None:
    """Take the admin's role that was offered to this home's key."""
    from assay_core.config.home import Home as MemberHome

    (successor := MemberHome(home)).chain().accept_admin()
    address = successor.key.address
    emit({"admin": address}, as_json, lambda _: say(f"{address} is now the admin."))


def upgrade(home: Home = HOME, as_json: Json = False) -> None:
    """Move the network to this release's contract. If it is interrupted, run it again."""
    from assay_core.chain import upgrade as upgrading
    from assay_core.config.home import Home as MemberHome

    chain = (admin := MemberHome(home)).chain()
    done = upgrading.upgrade(chain, admin.key.address)
    providers = (m for m in chain.members() if m.active and "provider" in m.roles)
    unnamed = [m.name for m in providers if m.organisation in ("", m.name)]

    def show(_: object) -> None:
        if done.took_over:
            say(f"The network's contract is now {done.contract}. Members follow by themselves.")
        else:
            say(f"The network already has this release's contract, {done.contract}.")
        if done.carried_jobs:
            say(f"Open or unsettled jobs that were ended and carried over: {done.carried_jobs}.")
        if unnamed:
            say(
                f"These providers each count as an organisation: {', '.join(unnamed)}. If any "
                "belong together, correct that with `assay admin admit --organisation`."
            )

    emit({**vars(done), "providers_without_organisation": unnamed}, as_json, show)


COMMANDS = (deploy, admit, revoke, members, offer, accept, upgrade)
