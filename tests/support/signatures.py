"""Signatures as an endpoint would check them, from the formats' descriptions alone."""

import hashlib
import hmac


def digest(secret, *parts, joint=b"\n"):
    message = joint.join(part if isinstance(part, bytes) else part.encode() for part in parts)
    return hmac.new(secret.encode(), message, hashlib.sha256).hexdigest()


def stamped(header):
    """The time and the signatures of a `t=…,v1=…` header."""
    (_, time), *signatures = (pair.split("=") for pair in header.split(","))
    return time, [signature for _, signature in signatures]


def signers(request, *secrets):
    """Which of these secrets made each part of `Midcall-Signature`; None for a part that none made."""
    time, signatures = stamped(request.headers["Midcall-Signature"])
    ids = request.headers["Idempotency-Key"], request.headers["Midcall-Call-Id"]
    made = {digest(secret, time, request.method, request.target, *ids, request.body): secret for secret in secrets}
    return [made.get(signature) for signature in signatures]
