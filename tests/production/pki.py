"""A private certificate authority, and a proxy that speaks TLS for a server that cannot."""

import asyncio
import ipaddress
import ssl
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime, timedelta

import hpack
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from nodeward.config.addresses import split_address

PEM = serialization.Encoding.PEM


class Authority:
    def __init__(self, folder, name="ca"):
        self._folder, self._name = folder, _named(name)
        self._key = ec.generate_private_key(ec.SECP256R1())
        usage = x509.KeyUsage(*[False] * 5, True, True, False, False)
        self.file = str(self._sign(name, self._key, x509.BasicConstraints(True, None), usage))

    def issue(self, name, host="127.0.0.1"):
        """The config's keys for a new pair, which replaces an earlier one of the same name."""
        key, key_file = ec.generate_private_key(ec.SECP256R1()), self._folder / f"{name}.key"
        plain = serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        key_file.write_bytes(key.private_bytes(PEM, *plain))
        by = x509.IPAddress(ipaddress.ip_address(host)) if host[0].isdigit() else x509.DNSName(host)
        issuer = x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key())
        cert_file = self._sign(name, key, x509.SubjectAlternativeName([by]), issuer)
        return {"certFile": str(cert_file), "keyFile": str(key_file)}

    def _sign(self, name, key, *extensions):
        now, day, public = datetime.now(UTC), timedelta(days=1), key.public_key()
        builder = x509.CertificateBuilder(
            self._name, _named(name), public, x509.random_serial_number(), now - day, now + day
        )
        for extension in (*extensions, x509.SubjectKeyIdentifier.from_public_key(public)):
            builder = builder.add_extension(extension, isinstance(extension, x509.BasicConstraints))
        file = self._folder / f"{name}.crt"
        file.write_bytes(builder.sign(self._key, hashes.SHA256()).public_bytes(PEM))
        return file


def _named(name):
    return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])


def server_context(pair):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pair["certFile"], pair["keyFile"])
    return context


@asynccontextmanager
async def grpc_proxy(upstream, pair, clients_of=None):
    """Yields its address, and a list that gets the headers of each call."""
    context, calls, writers = server_context(pair), [], []
    context.set_alpn_protocols(["h2"])
    if clients_of:
        context.verify_mode = ssl.CERT_REQUIRED
        context.load_verify_locations(clients_of.file)

    async def requests(source, sink):
        decoder = hpack.Decoder()
        sink.write(await source.readexactly(len("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")))
        while True:
            head = await source.readexactly(9)
            body = await source.readexactly(int.from_bytes(head[:3]))
            if head[3] == 1:  # A HEADERS frame.
                calls.append(dict(decoder.decode(body)))
            sink.write(head + body)

    async def replies(source, sink):
        while data := await source.read(2**16):
            sink.write(data)

    async def join(reader, writer):
        far_reader, far_writer = await asyncio.open_connection(*split_address(upstream))
        writers.extend([writer, far_writer])
        with suppress(EOFError, OSError):
            await asyncio.gather(requests(reader, far_writer), replies(far_reader, writer))

    server = await asyncio.start_server(join, "127.0.0.1", 0, ssl=context)
    try:
        yield f"127.0.0.1:{server.sockets[0].getsockname()[1]}", calls
    finally:
        server.close()
        for writer in writers:
            writer.transport.abort()
