"""A loopback proxy that demands mutual TLS, in front of a development server, which has none."""

import asyncio
import contextlib
import ssl
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

from tests.distributed.servers import require


@dataclass
class Proxy:
    certificate: Path
    key: Path
    address: str = ""
    received: bytearray = field(default_factory=bytearray)

    def saw_bearer_of_zs(self):
        """HTTP/2 packs headers in a Huffman code, in which Z is these eight bits, at any offset."""
        return "11111101" * 8 in "".join(f"{byte:08b}" for byte in self.received) or b"Z" * 8 in self.received


@contextlib.asynccontextmanager
async def tls_proxy(target, folder):
    require("openssl")
    proxy = Proxy(folder / "certificate.pem", folder / "key.pem")
    request = "openssl req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=localhost"
    extensions = "-addext subjectAltName=DNS:localhost -addext basicConstraints=critical,CA:FALSE"
    files = ["-keyout", proxy.key, "-out", proxy.certificate]
    subprocess.run([*request.split(), *extensions.split(), *files], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(proxy.certificate, proxy.key)
    context.load_verify_locations(proxy.certificate)
    context.verify_mode = ssl.CERT_REQUIRED
    context.set_alpn_protocols(["h2"])
    writers = []

    async def pump(reader, writer, copy):
        writers.append(writer)
        with contextlib.suppress(OSError), contextlib.closing(writer):
            while data := await reader.read(65_536):
                copy += data
                writer.write(data)

    async def forward(reader, writer):
        inner_reader, inner_writer = await asyncio.open_connection(*target.split(":"))
        await asyncio.gather(pump(reader, inner_writer, proxy.received), pump(inner_reader, writer, bytearray()))

    server = await asyncio.start_server(forward, "127.0.0.1", 0, ssl=context)
    proxy.address = f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
    try:
        yield proxy
    finally:
        server.close()
        for writer in writers:
            writer.transport.abort()
