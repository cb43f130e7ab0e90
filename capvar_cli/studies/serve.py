"""`study serve`."""

import socket
from pathlib import Path

import uvicorn

from capvar_cli.errors import CapvarError
from capvar_cli.records import log
from capvar_cli.studies.site import build_site


def serve_study(folder: Path, host: str, port: int) -> None:
    site, is_ipv6 = build_site(folder), ":" in host
    try:
        family = socket.AF_INET6 if is_ipv6 else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=1024)
    except OSError as error:
        raise CapvarError(
            f"cannot listen on {host}, port {port}: {error.strerror}. Change --port or --host."
        ) from None
    with listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        address = f"http://{f'[{host}]' if is_ipv6 else host}:{listener.getsockname()[1]}/"
        log.say(f"serving at {address} (add ?participant=ID); Ctrl-C stops it", always=True)
        # The access log would hold IP addresses and tokens.
        config = uvicorn.Config(
            site, access_log=False, log_level="error", timeout_graceful_shutdown=5
        )
        uvicorn.Server(config).run([listener])
