"""The daemon's certificate and key."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.serialization import load_pem_private_key
from OpenSSL import SSL
from twisted.internet.ssl import CertificateOptions

from haizea_rm.formats.config.file import Config, Tls
from haizea_rm.formats.files.textfile import MB, in_file, read_text
from haizea_rm.model.errors import InputError


class Identity(NamedTuple):
    context: SSL.Context
    names: list[str]  # those that the certificate is for, perhaps with a wildcard
    valid_from: datetime
    valid_until: datetime

    @property
    def flaw(self) -> str:
        """Why clients will refuse it. That stops no start: promises are still to be kept."""
        if self.valid_from <= datetime.now(UTC) <= self.valid_until:
            return ""
        return (
            f"the certificate is valid only from {self.valid_from:%F} to {self.valid_until:%F}, "
            "so clients refuse it. Renew it, and reload the daemon"
        )


def load_identity(config: Config) -> Identity | None:
    """None unless the daemon itself provides TLS."""
    if not isinstance(files := config.tls, Tls):
        return None
    (certificate, *chain), key = _read_certificates(files.certificate), _read_key(files.key)
    if certificate.public_key() != key.public_key():
        raise InputError(
            f"tls.key: {files.key} is not the key of the first certificate in {files.certificate}. "
            "The daemon's own certificate comes first, then those that signed it"
        )
    # Twisted chooses versions and ciphers. With no protocol named, it turns away clients that name theirs.
    context = CertificateOptions(acceptableProtocols=[b"http/1.1"]).getContext()
    try:
        context.use_certificate(certificate)
        context.use_privatekey(key)
        for signer in chain:
            context.add_extra_chain_cert(signer)
    except (SSL.Error, TypeError) as error:
        raise InputError(f"tls.certificate: {files.certificate}: OpenSSL refuses it: {error}") from None
    names = [
        name
        for extension in certificate.extensions
        if isinstance(extension.value, x509.SubjectAlternativeName)
        for name in extension.value.get_values_for_type(x509.DNSName)
    ]
    return Identity(context, names, certificate.not_valid_before_utc, certificate.not_valid_after_utc)


def _read_certificates(path: Path) -> list[x509.Certificate]:
    try:
        return x509.load_pem_x509_certificates(_read("certificate", path))
    except ValueError:
        raise InputError(f"tls.certificate: {path}: holds no certificate in PEM format") from None


def _read_key(path: Path) -> Any:
    try:
        return load_pem_private_key(_read("key", path), password=None)
    except TypeError:
        raise InputError(f"tls.key: {path}: has a passphrase; `openssl pkey` makes a copy without") from None
    except (ValueError, UnsupportedAlgorithm):
        raise InputError(f"tls.key: {path}: holds no private key in PEM format") from None


def _read(key: str, path: Path) -> bytes:
    try:
        return read_text(path, MB).encode()
    except InputError as error:
        raise InputError(f"tls.{key}: {in_file(path, error)}") from None
