"""A private certificate authority, and the certificates of the hosts that listen."""

from __future__ import annotations

import ipaddress
import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.types import CertificatePublicKeyTypes
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from assay_core.base.disk import write_atomically
from assay_core.base.errors import InputError, NotFoundError, StorageError
from assay_core.config.home import password

AUTHORITY_DAYS = 3_650
_PEM = serialization.Encoding.PEM


def make_authority(folder: Path) -> Path:
    """Make `authority.pem` and its key, which has the same password as a member's."""
    path = folder / "authority.pem"
    if path.exists():
        raise InputError("file_exists", f"{path} exists already, and members may rely on it.")
    key, name = ec.generate_private_key(ec.SECP256R1()), _named("Assay consortium authority")
    certificate = _builder(name, key.public_key(), name, key, AUTHORITY_DAYS, authority=True)
    _save_key(path.with_suffix(".key"), key, password())
    write_atomically(path, certificate.sign(key, hashes.SHA256()).public_bytes(_PEM))
    return path


def make_request(folder: Path, hosts: Sequence[str]) -> Path:
    """Ask for a certificate. The host's key is made here, once, and never travels."""
    names = x509.SubjectAlternativeName(map(_general_name, hosts))
    if not (key_file := folder / "host.key").exists():
        _save_key(key_file, ec.generate_private_key(ec.SECP256R1()), b"")
    request = x509.CertificateSigningRequestBuilder().subject_name(_named(hosts[0]))
    signed = request.add_extension(names, False).sign(_load_key(key_file, b""), hashes.SHA256())
    write_atomically(path := folder / "host.csr", signed.public_bytes(_PEM))
    return path


def sign_request(folder: Path, file: Path, hosts: Sequence[str], days: int, out: Path) -> None:
    """Take only the key from the request. The signer says which hosts it is good for."""
    if not (path := folder / "authority.pem").exists():
        raise NotFoundError("no_authority", f"{path} is missing. Run `assay tls authority`.")
    if out.exists():
        raise InputError("file_exists", f"{out} exists already. Remove it, or choose another name.")
    try:
        request = x509.load_pem_x509_csr(file.read_bytes())
        issuer = x509.load_pem_x509_certificate(path.read_bytes()).subject
    except ValueError:
        raise InputError(
            "bad_certificate",
            f"{file} must be a request from `assay tls request`, and {path} a certificate.",
        ) from None
    if not request.is_signature_valid:
        raise InputError("bad_certificate", f"{file} was changed after it was made.")
    names = x509.SubjectAlternativeName(map(_general_name, hosts))
    key = _load_key(path.with_suffix(".key"), password())
    certificate = (
        _builder(_named(hosts[0]), request.public_key(), issuer, key, days, authority=False)
        .add_extension(names, False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), False)
    )
    write_atomically(out, certificate.sign(key, hashes.SHA256()).public_bytes(_PEM))


def _builder(
    subject: x509.Name,
    public: CertificatePublicKeyTypes,
    issuer: x509.Name,
    key: ec.EllipticCurvePrivateKey,
    days: int,
    authority: bool,
) -> x509.CertificateBuilder:
    now = datetime.now(UTC)
    usage = x509.KeyUsage(
        digital_signature=True,
        key_cert_sign=authority,
        crl_sign=authority,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        encipher_only=False,
        decipher_only=False,
    )
    return (
        x509.CertificateBuilder(issuer, subject, public, x509.random_serial_number())
        .not_valid_before(now - timedelta(days=1))  # So that `doctor` can still see a slow clock.
        .not_valid_after(now + timedelta(days=days))
        .add_extension(x509.BasicConstraints(authority, 0 if authority else None), True)
        .add_extension(usage, True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(public), False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(key.public_key()), False)
    )


def _named(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, text[:64])])


def _general_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        if re.fullmatch(r"[\w-]{1,63}(\.[\w-]{1,63})*", host, re.ASCII):
            return x509.DNSName(host)
    raise InputError("bad_host", f"{host!r} is no host name or IP address. Give no scheme or port.")


def _save_key(path: Path, key: ec.EllipticCurvePrivateKey, secret: bytes) -> None:
    lock = serialization.BestAvailableEncryption(secret) if secret else serialization.NoEncryption()
    write_atomically(path, key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, lock))


def _load_key(path: Path, secret: bytes) -> ec.EllipticCurvePrivateKey:
    try:
        key = serialization.load_pem_private_key(path.read_bytes(), secret or None)
    except (ValueError, TypeError):
        key = None
    if not isinstance(key, ec.EllipticCurvePrivateKey):
        raise StorageError(
            "key_locked", f"Cannot open {path}. Check ASSAY_KEY_PASSWORD, and that Assay made it."
        )
    return key
