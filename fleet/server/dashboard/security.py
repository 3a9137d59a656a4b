"""Checking each request's host and token, and adding security headers to each response.

Loopback is not private: other users and any web page can send to it.
"""

import secrets

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from fleet.server.dashboard.rendering import error_page

LOOPBACK_NAMES = ("127.0.0.1", "localhost", "[::1]")
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


def secured(app: ASGIApp, token: str) -> ASGIApp:
    async def middleware(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(HEADERS)
            await send(message)

        await (_refusal(Request(scope), token) or app)(scope, receive, send_with_headers)

    return middleware


def _refusal(request: Request, token: str) -> Response | None:
    # Against DNS rebinding: another site can point its name at 127.0.0.1. Any port is allowed, for SSH tunnels.
    host = request.headers.get("host", "").lower()
    name, _, port = host.rpartition(":")
    if (name if port.isdigit() else host) not in LOOPBACK_NAMES:
        return error_page(400, "This address is not the dashboard's", "Open the link that `fleet dashboard` printed.")
    if request.scope["path"].startswith("/static/"):
        return None
    # The token is in every link and not in a cookie, which a browser would send to every port of the host.
    if not secrets.compare_digest(request.query_params.get("token", "").encode(), token.encode()):
        fix = "Open the whole link that `fleet dashboard` printed. Each start makes a new one."
        return error_page(403, "This link has no valid token", fix)
    request.state.token = token
    return None
