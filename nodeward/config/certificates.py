"""Reads the PEM files that the config names. An error begins with the config key."""

import ssl
from pathlib import Path
from typing import NoReturn

from nodeward.errors import ConfigError


def read_pem(key: str, file: Path) -> bytes:
    try:
        return file.read_bytes()
    except OSError as error:
        raise ConfigError(f"{key}: {file} cannot be read: {error.strerror}") from error


def trusting(key: str, ca_file: Path) -> ssl.SSLContext:
    """A client's context that trusts these authorities, and no others."""
    read_pem(key, ca_file)
    try:
        return ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        raise ConfigError(f"{key}: {ca_file} holds no PEM certificate") from error


def presenting(section: str, cert_file: Path, key_file: Path) -> ssl.SSLContext:
    """A server's context. Making one also proves that the key belongs to the certificate."""

    def refuse_to_prompt() -> NoReturn:
        raise ConfigError(
            f"{section}.keyFile: {key_file} is encrypted. Use a key with no passphrase"
        )

    trusting(f"{section}.certFile", cert_file)
    read_pem(f"{section}.keyFile", key_file)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(cert_file, key_file, refuse_to_prompt)
    except OSError as error:
        raise ConfigError(
            f"{section}.keyFile: {key_file} is not the PEM key of the certificate in {cert_file}"
        ) from error
    return context
