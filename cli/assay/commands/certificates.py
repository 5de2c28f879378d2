"""`assay tls`: a private certificate authority, for a consortium that has none."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from assay.options import HOME, Home, Json
from assay.output import emit

Hosts = Annotated[list[str], Argument(help="The names or IP addresses that others reach it by.")]


def authority(home: Home = HOME, as_json: Json = False) -> None:
    """On the admin's host: make the consortium's certificate authority."""
    from assay.deployment.certificates import make_authority

    path = make_authority(home)
    emit(
        {"authority": str(path)},
        as_json,
        f"Made {path}. Give it to `assay admin deploy` as --authority.",
    )


def request(hosts: Hosts, home: Home = HOME, as_json: Json = False) -> None:
    """On a host that listens: make its TLS key, and a request for a certificate."""
    from assay.deployment.certificates import make_request

    path = make_request(home, hosts)
    key = path.with_suffix(".key")
    emit(
        {"request": str(path), "private_key": str(key)},
        as_json,
        f"Send {path} to the admin. {key} stays here, for --private-key.",
    )


def sign(
    file: Annotated[Path, Argument(help="The host's request.")],
    hosts: Hosts,
    out: Annotated[Path, Option(metavar="FILE", help="Write the certificate here.")],
    days: Annotated[int, Option(min=1, max=825)] = 365,
    home: Home = HOME,
    as_json: Json = False,
) -> None:
    """On the admin's host: turn a request into a certificate for these hosts."""
    from assay.deployment.certificates import sign_request

    sign_request(home, file, hosts, days, out)
    emit(
        {"certificate": str(out), "hosts": hosts},
        as_json,
        f"Send {out} back, for --certificate. It holds for {days} days.",
    )


COMMANDS = (authority, request, sign)
