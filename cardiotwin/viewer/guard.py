"""Keeps the viewer to this machine: who may ask it for anything, and what its page may ask of others."""

from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

# Streamlit runs inline scripts, so this policy does not limit scripts: it limits where the page can connect.
POLICY = (
    "default-src 'self' ws://{host} data: blob: 'unsafe-inline' 'unsafe-eval'; "
    "form-action 'self'; frame-ancestors 'none'"
)
REFUSAL = "The cardiotwin viewer answers only its own page on its own machine. Open it at localhost."


class LoopbackGuard:
    """Streamlit by itself accepts any Host, and meets a foreign Origin by asking an outside service for its address."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        headers = Headers(scope=scope)
        host, (client, _) = headers.get("host", ""), scope.get("client") or ("", 0)
        own_page = headers.get("origin", f"http://{host}") == f"http://{host}"
        if not (own_page and _is_loopback(client) and _is_loopback(_host_name(host))):
            refusal = PlainTextResponse(REFUSAL, 403) if scope["type"] == "http" else WebSocketClose()
            return await refusal(scope, receive, send)
        del MutableHeaders(scope=scope)["accept-encoding"]  # within one machine, compressing a download only delays it

        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                answer = MutableHeaders(scope=message)
                answer["content-security-policy"] = POLICY.format(host=host)
                if not scope["path"].startswith("/static/"):  # downloads must not stay in the browser's cache
                    answer["cache-control"] = "no-store"
            await send(message)

        await self._app(scope, receive, send_guarded)


def _host_name(host: str) -> str:
    try:
        return urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""


def _is_loopback(name: str) -> bool:
    try:
        return name == "localhost" or ip_address(name).is_loopback
    except ValueError:
        return False
