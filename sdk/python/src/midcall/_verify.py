"""Checks the signatures that midcall, and the vendors it imitates, put on requests."""

import base64
import hmac
import re
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

Signature = Literal[
    "Midcall-Signature",
    "X-Signature",
    "X-ThunderPhone-Signature",
    "X-ThunderPhone-Signature-V2",
    "X-Retell-Signature",
    "X-Audact-Signature",
    "webhook-signature",
]


class Headers(Protocol):
    def items(self) -> Iterable[tuple[str, str]]: ...


@dataclass
class _Claim:
    """What a header asserts: that one of `digests` signs `before + body + after`, at `time` if the scheme has one."""

    digests: list[str]
    time: str | None = None
    before: str = ""
    after: str = ""
    ticks_per_second: int = 1


def verify(
    secret: str | Sequence[str],
    *,
    headers: Headers,
    body: bytes,
    method: str | None = None,
    path: str | None = None,
    signature: Signature = "Midcall-Signature",
    tolerance: float = 300,
    now: float | None = None,
) -> bool:
    """True if the header named by `signature` signs this request with `secret`, or with one of a list of secrets.

    `body` is the bytes as they came, and `path` the undecoded path with its query. A signed time must be within
    `tolerance` seconds of now. You choose the header, and the request does not: else whoever replays a request could
    drop the signature that has a time and keep one that has none.
    """
    secrets = [secret] if isinstance(secret, str) else list(secret or ())
    keys = [_key(each, signature) for each in secrets]
    if not keys or not all(keys):
        raise ValueError("the secret is empty")
    if not isinstance(body, bytes | bytearray):
        raise TypeError("`body` must be the request's raw bytes")
    claim = _claim(signature, {name.lower(): value for name, value in headers.items()}, method, path)
    if claim.time is not None:
        if not re.fullmatch(r"[0-9]{1,15}", claim.time):
            return False
        age = (time.time() if now is None else now) - int(claim.time) / claim.ticks_per_second
        if not abs(age) <= tolerance:
            return False
    message = _bytes(claim.before) + body + _bytes(claim.after)
    digests = (hmac.digest(key, message, "sha256") for key in keys)
    expected = [base64.b64encode(each) if signature == "webhook-signature" else each.hex().encode() for each in digests]
    return any(hmac.compare_digest(ours, _bytes(theirs)) for ours in expected for theirs in claim.digests)


def _claim(signature: Signature, headers: Mapping[str, str], method: str | None, path: str | None) -> _Claim:
    value = headers.get(signature.lower(), "")

    def listed(name: str) -> list[str]:
        return [item.strip().removeprefix(name) for item in value.split(",") if item.strip().startswith(name)]

    # Two times, joined, are no number, and so are refused.
    sent = ",".join(listed("v=" if signature == "X-Retell-Signature" else "t="))
    match signature:
        case "X-Signature" | "X-ThunderPhone-Signature":
            return _Claim([value])
        case "Midcall-Signature" | "X-ThunderPhone-Signature-V2":
            if method is None or path is None:
                raise ValueError(f"{signature} covers `method` and `path`: pass both")
            lines = [sent, method.upper(), path]
            if signature == "Midcall-Signature":
                lines += [headers.get("idempotency-key", ""), headers.get("midcall-call-id", "")]
            return _Claim(listed("v1="), sent, before="\n".join(lines) + "\n")
        case "X-Retell-Signature":
            return _Claim(listed("d="), sent, after=sent, ticks_per_second=1000)
        case "X-Audact-Signature":
            return _Claim(listed("v1="), sent, before=f"{sent}.")
        case "webhook-signature":
            sent = headers.get("webhook-timestamp", "")
            digests = [item.removeprefix("v1,") for item in value.split() if item.startswith("v1,")]
            return _Claim(digests, sent, before=f"{headers.get('webhook-id', '')}.{sent}.")
    raise ValueError(f"{signature!r} is not a signature that midcall knows")


def _key(secret: str, signature: Signature) -> bytes:
    if signature == "webhook-signature" and secret.startswith("whsec_"):
        return base64.b64decode(secret.removeprefix("whsec_") + "==")
    return secret.encode()


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogatepass")
