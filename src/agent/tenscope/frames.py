"""The wire format: two little-endian 32-bit lengths, a JSON object, then raw bytes."""

from __future__ import annotations

import json
import math
import socket
import struct
import time
from typing import Any

from .errors import Refusal

PROTOCOL = 1
MOST_REQUEST_BYTES = 1 << 16
MOST_JSON_BYTES = 1 << 28
MOST_DATA_BYTES = 1 << 24
FRAME_SECONDS = 10.0  # for a frame that has begun to arrive whole, or to be taken whole
NO_SIGNAL = getattr(socket, "MSG_NOSIGNAL", 0)  # the program may let SIGPIPE kill it

Json = dict[str, Any]
_LENGTHS = struct.Struct("<II")


def real(number: float) -> float | str:
    """JSON has no NaN or infinities: they travel as words."""
    if math.isfinite(number):
        return number
    if math.isnan(number):
        return "NaN"
    return "Infinity" if number > 0 else "-Infinity"


def encode(message: Json, data: bytes = b"") -> bytes:
    text = json.dumps(message, separators=(",", ":"), allow_nan=False, ensure_ascii=False)
    body = text.encode(errors="replace")
    if len(body) > MOST_JSON_BYTES:
        raise Refusal(f"the reply is over the limit of {MOST_JSON_BYTES:,} bytes")
    return _LENGTHS.pack(len(body), len(data)) + body + data


def _take(connection: socket.socket, size: int, deadline: float | None) -> bytes:
    taken = b""
    while len(taken) < size:
        if deadline is not None and time.monotonic() > deadline:
            raise TimeoutError
        try:
            more = connection.recv(size - len(taken))
        except socket.timeout:
            continue
        if not more:
            raise ConnectionResetError
        taken += more
    return taken


def receive(connection: socket.socket, deadline: float | None) -> Json:
    """The next request. Raises OSError when the viewer has gone, and Refusal for nonsense."""
    first = _take(connection, 1, deadline)
    deadline = deadline or time.monotonic() + FRAME_SECONDS
    length, data_length = _LENGTHS.unpack(first + _take(connection, _LENGTHS.size - 1, deadline))
    if length > MOST_REQUEST_BYTES or data_length:
        raise Refusal(f"a request has at most {MOST_REQUEST_BYTES:,} bytes of JSON, and no data")
    try:
        request = json.loads(_take(connection, length, deadline))
    except (ValueError, RecursionError):
        request = None
    if not isinstance(request, dict):
        raise Refusal("a request is a JSON object")
    return request


def field(request: Json, key: str, kind: type, otherwise: Any = None) -> Any:
    """A request's field, which must be there unless it has a default."""
    value = request.get(key, otherwise)
    if type(value) is not kind:
        raise Refusal(f"the request needs '{key}', of type {kind.__name__}")
    return value
