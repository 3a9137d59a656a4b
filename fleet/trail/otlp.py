"""Records as OpenTelemetry logs, in OTLP's JSON encoding, and their delivery to a collector over HTTP."""

import gzip
import http.client
import os
import ssl
import time
import urllib.error
import urllib.request
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from operator import itemgetter
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

import certifi
import orjson
from bson import Int64

from fleet import __version__
from fleet.errors import FleetError, UsageError
from fleet.formats.codec import Document
from fleet.formats.record import milliseconds
from fleet.formats.uri import is_loopback
from fleet.trail.export import escape_json
from fleet.trail.timeline import subject_of
from fleet.trail.trust import PASSING, Entry

# Collectors refuse bodies past a few megabytes.
REQUEST_BYTES = 2**20
RETRY_PAUSES_S = (1, 2, 4, 8)
TIMEOUT_S = 60
_RETRYABLE = (429, 502, 503, 504)
# Fields that OpenTelemetry's conventions have a name for. The others become fleet.<field>.
_CONVENTIONAL = {
    "_id": "log.record.uid",
    "machine": "host.id",
    "user": "user.name",
    "email": "user.email",
    "conversation": "gen_ai.conversation.id",
    "model": "gen_ai.request.model",
    "tool": "gen_ai.tool.name",
    "command": "process.command_line",
    "exit_code": "process.exit.code",
    "path": "file.path",
}
_NOT_ATTRIBUTES = frozenset({"time", "received", "arrived", "at", "sig", "trust", "name"})
_INFO, _WARN, _ERROR = (9, b"INFO"), (13, b"WARN"), (17, b"ERROR")
_LATEST_MS = 2**63 // 10**6
_SLOTS: dict[type, bytes] = {str: b'{"stringValue":%b}', **dict.fromkeys((int, Int64), b'{"intValue":"%b"}')}
_LOG_RECORD = (
    b'{"attributes":[ATTRIBUTES{"key":"fleet.trust","value":{"stringValue":%b}},'
    b'{"key":"host.name","value":{"stringValue":%b}}],"eventName":%b,"body":{"stringValue":%b},'
    b'"timeUnixNano":"%d","observedTimeUnixNano":"%d","severityNumber":%d,"severityText":"%b"}'
)
_REQUEST = (
    b'{"resourceLogs":[{"resource":{"attributes":[{"key":"service.name","value":{"stringValue":"cursor-fleet"}}]},'
    b'"scopeLogs":[{"scope":{"name":"fleet","version":%b},"logRecords":[%b]}]}]}\n'
)


class Collector(NamedTuple):
    url: str
    headers: dict[str, str]
    opener: urllib.request.OpenerDirector


def otlp_requests(entries: Iterable[Entry]) -> Iterator[bytes]:
    """Each is one ExportLogsServiceRequest, on one line."""
    logs: list[bytes] = []
    size = 0
    for log in map(_log_record, entries):
        if logs and size + len(log) > REQUEST_BYTES:
            yield _request(logs)
            logs, size = [], 0
        logs.append(log)
        size += len(log) + 1
    if logs:
        yield _request(logs)


def _request(logs: list[bytes]) -> bytes:
    return escape_json(_REQUEST % (orjson.dumps(__version__), b",".join(logs)))


class _Form(NamedTuple):
    """For all records with the same fields and types. Filling it in is much quicker than building their objects."""

    template: bytes
    values_of: Callable[[Document], tuple[Any, ...]]
    # Which of those values are neither text nor an integer.
    others: list[int]


@lru_cache(maxsize=256)
def _form_for(names: tuple[str, ...], kinds: tuple[type, ...]) -> _Form:
    shown = {name: kind for name, kind in zip(names, kinds, strict=True) if name not in _NOT_ATTRIBUTES}
    keys = (orjson.dumps(_CONVENTIONAL.get(name) or f"fleet.{name}").replace(b"%", b"%%") for name in shown)
    slots = (_SLOTS.get(kind, b"%b") for kind in shown.values())
    attributes = b"".join(b'{"key":%b,"value":%b},' % pair for pair in zip(keys, slots, strict=True))
    others = [place for place, kind in enumerate(shown.values()) if kind not in _SLOTS]
    return _Form(_LOG_RECORD.replace(b"ATTRIBUTES", attributes), itemgetter(*shown), others)


def _log_record(entry: Entry) -> bytes:
    record, document = entry.record, entry.document
    form = _form_for(tuple(document), tuple(map(type, document.values())))
    values = [*form.values_of(document), entry.trust, entry.name, "cursor." + record.event]
    for place in form.others:
        values[place] = orjson.Fragment(orjson.dumps(_value(values[place])))
    values.append(subject_of(record) or record.event)
    notable = record.outcome != "allow" or record.event == "tamper"
    severity = _ERROR if entry.trust not in PASSING else _WARN if notable else _INFO
    received_ms = milliseconds(record.received) if record.received else record.time
    # One call encodes them all: indented, each value has a line of its own.
    encoded = orjson.dumps(values, option=orjson.OPT_INDENT_2)[4:-2].split(b",\n  ")
    return form.template % (*encoded, _nanoseconds(record.time), _nanoseconds(received_ms), *severity)


def _nanoseconds(time_ms: int) -> int:
    """0 stands for unknown."""
    return time_ms * 10**6 if 0 <= time_ms < _LATEST_MS else 0


def _value(value: object, depth: int = 0) -> dict[str, Any]:
    """A collector's parser refuses a whole request for one value that is nested too deeply."""
    if isinstance(value, bool):
        return {"boolValue": value}
    if isinstance(value, int):
        return {"intValue": f"{value:d}"}
    if isinstance(value, list) and depth < 3:
        return {"arrayValue": {"values": [_value(item, depth + 1) for item in value]}}
    if isinstance(value, dict) and depth < 3:
        return {"kvlistValue": {"values": [{"key": k, "value": _value(v, depth + 1)} for k, v in value.items()]}}
    return {"stringValue": str(value)}


def collector_at(url: str) -> Collector:
    """Its token and its CA come from OpenTelemetry's usual variables, so that no secret is on a command line."""
    try:
        parts = urlsplit(url)
        is_safe = parts.port != 0 and (parts.scheme == "https" or is_loopback(parts.hostname or ""))
    except ValueError:
        is_safe = False
    if not (is_safe and parts.scheme in ("http", "https") and parts.hostname) or "@" in parts.netloc:
        raise UsageError(
            "The collector's URL must be https, or http on loopback, with no login in it.",
            "Write it as https://HOST:4318, and put a token in OTEL_EXPORTER_OTLP_HEADERS.",
        )
    pairs = (pair.partition("=") for pair in _setting("HEADERS").split(",") if pair.strip())
    headers = {name.strip(): unquote(value).strip() for name, _, value in pairs}
    if not all(
        name.replace("-", "_").isidentifier() and f"{name}{value}".isascii() and value.isprintable()
        for name, value in headers.items()
    ):
        raise UsageError("OTEL_EXPORTER_OTLP_HEADERS is not valid.", "Write it as NAME=VALUE,NAME=VALUE.")
    try:
        context = ssl.create_default_context(cafile=_setting("CERTIFICATE") or certifi.where())
    except OSError as error:
        raise UsageError(f"Cannot load OTEL_EXPORTER_OTLP_CERTIFICATE: {error}", "Name a PEM file.") from None
    proxies = urllib.request.ProxyHandler({} if is_loopback(parts.hostname) else None)
    opener = urllib.request.build_opener(_NoRedirects, proxies, urllib.request.HTTPSHandler(context=context))
    return Collector(url if parts.path.strip("/") else parts._replace(path="/v1/logs").geturl(), headers, opener)


def send(collector: Collector, request: bytes) -> str:
    """What the collector said of records that it will never take, or "". Raises unless it answered for them all."""
    headers = {**collector.headers, "Content-Type": "application/json", "Content-Encoding": "gzip"}
    post = urllib.request.Request(collector.url, gzip.compress(request, compresslevel=1), headers)
    for pause_s in (*RETRY_PAUSES_S, None):
        try:
            with collector.opener.open(post, timeout=TIMEOUT_S) as response:
                return _rejection_in(response.read(2**16))
        except urllib.error.HTTPError as error:
            cause, wait = f"it answered {error.code}", error.headers.get("Retry-After", "")
            error.close()
            if error.code not in _RETRYABLE:
                break
        except (OSError, http.client.HTTPException) as error:
            cause, wait = str(getattr(error, "reason", error)), ""
        if pause_s is not None:
            time.sleep(min(int(wait), 300) if wait.isdecimal() else pause_s)
    raise FleetError(
        f"The collector did not take the records: {cause}.",
        "Check its URL and OTEL_EXPORTER_OTLP_HEADERS. With --position, the next run sends them again.",
    )


def _rejection_in(answer: bytes) -> str:
    try:
        partial = orjson.loads(answer.strip() or b"{}").get("partialSuccess") or {}
        rejected = int(partial.get("rejectedLogRecords", 0))
    except (ValueError, TypeError, AttributeError):
        # A login page also answers 200.
        raise FleetError(
            "The collector's answer is not OTLP.", "Check that the URL is its OTLP/HTTP endpoint."
        ) from None
    return f"The collector rejected {rejected} of the records: {partial.get('errorMessage', '')}" if rejected else ""


def _setting(name: str) -> str:
    return os.environ.get(f"OTEL_EXPORTER_OTLP_LOGS_{name}") or os.environ.get(f"OTEL_EXPORTER_OTLP_{name}", "")


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """A redirect would turn the POST into a GET, whose success would lose the records, and pass the token on."""

    def redirect_request(self, *arguments: object) -> None:
        return None
