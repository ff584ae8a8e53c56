"""/healthz, /livez, /readyz and /metrics, served from a thread so that a busy engine still answers."""

import asyncio
import logging
import socket
import ssl
import threading
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import ThreadingTCPServer
from typing import Any, NamedTuple

from prometheus_client import CollectorRegistry, ProcessCollector, disable_created_metrics, generate_latest

from moorage.api.problems import usage_error

log = logging.getLogger(__name__)

# The lease is renewed whatever the event loop does, so only this check ends a leader that has hung.
_STUCK_S = 120


class Endpoint(NamedTuple):
    address: str
    port: int  # 0 serves nothing
    tls: ssl.SSLContext | None = None


def new_registry() -> CollectorRegistry:
    """Return a registry that has the process's own CPU and memory metrics."""
    disable_created_metrics()  # type: ignore[no-untyped-call]
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    return registry


def server_tls(certificate: Path | None, key: Path | None) -> ssl.SSLContext:
    """Without a certificate, make one up, as kube-scheduler does."""
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    if certificate is None:
        import trustme

        trustme.CA().issue_cert("localhost", "127.0.0.1").configure_cert(context)
        return context
    try:
        context.load_cert_chain(certificate, key, password="")
    except OSError as error:
        raise usage_error(
            f"cannot load {certificate}: {error.strerror}", "give a PEM certificate and its key"
        ) from None
    return context


class _Server(ThreadingTCPServer):
    daemon_threads = allow_reuse_address = True

    def __init__(self, endpoint: Endpoint, registry: CollectorRegistry, ready: Callable[[], bool]) -> None:
        self.address_family = socket.AF_INET6 if ":" in endpoint.address else socket.AF_INET
        self.registry, self.ready, self.tls, self.beat_at = registry, ready, endpoint.tls, time.monotonic()
        super().__init__((endpoint.address, endpoint.port), _Handler)

    def get_request(self) -> tuple[socket.socket, Any]:
        connection, address = super().get_request()
        if self.tls:  # the handshake is left to the connection's own thread
            connection = self.tls.wrap_socket(connection, server_side=True, do_handshake_on_connect=False)
        return connection, address

    def handle_error(self, request: Any, client_address: Any) -> None:
        log.debug("A monitoring request failed", exc_info=True)


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = 10

    def do_GET(self) -> None:
        match self.path.partition("?")[0]:
            case "/metrics":
                self._answer(200, generate_latest(self.server.registry))
            case "/healthz" | "/livez":
                self._verdict(time.monotonic() - self.server.beat_at < _STUCK_S, b"the event loop is stuck")
            case "/readyz":
                self._verdict(self.server.ready(), b"not ready")
            case _:
                self._answer(404, b"try /healthz, /readyz or /metrics")

    def _verdict(self, good: bool, otherwise: bytes) -> None:
        self._answer(200 if good else 500, b"ok" if good else otherwise)

    def _answer(self, code: int, body: bytes) -> None:
        self.send_response(code)
        self.send_header("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *arguments: Any) -> None:
        """Probes would fill the log."""


@asynccontextmanager
async def monitored(endpoint: Endpoint, registry: CollectorRegistry, ready: Callable[[], bool]) -> AsyncIterator[None]:
    """Serve for as long as the block runs. `ready` and the registry's collectors are called from other threads."""
    if not endpoint.port:
        yield
        return
    try:
        server = _Server(endpoint, registry, ready)
    except OSError as error:
        raise usage_error(
            f"cannot serve health and metrics on {endpoint.address} port {endpoint.port}: {error.strerror}",
            "choose another with --port, or turn them off with --port 0",
        ) from None

    async def beat() -> None:
        while True:
            server.beat_at = time.monotonic()
            await asyncio.sleep(1)

    threading.Thread(target=server.serve_forever, args=(0.2,), daemon=True).start()
    beating = asyncio.create_task(beat())
    try:
        yield
    finally:
        beating.cancel()
        server.shutdown()
        server.server_close()
