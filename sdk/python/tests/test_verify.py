import json

import pytest
from rig import ROOT, wait_until

from midcall import verify

SCHEMES = json.loads((ROOT / "sdk/vectors.json").read_text())["schemes"]
NEW, OLD = "whsec_bmV3LXNlY3JldC1vZi1lbm91Z2gtYnl0ZXM=", "whsec_b2xkLXNlY3JldC1vZi1lbm91Z2gtYnl0ZXM="


@pytest.mark.parametrize(
    ("base", "case"),
    [
        pytest.param(scheme["request"], case, id=f"{scheme['request']['signature']}: {case['name']}")
        for scheme in SCHEMES
        for case in scheme["cases"]
    ],
)
def test_the_shared_vectors(base, case):
    request = base | case
    headers = {name: value for name, value in (base["headers"] | request["headers"]).items() if value is not None}
    fields = {name: request[name] for name in ("method", "path", "signature", "now")}
    assert verify(request["secret"], headers=headers, body=request["body"].encode(), **fields) is case["valid"]


@pytest.mark.parametrize(
    ("secret", "fields", "cause"),
    [
        ("", {}, "empty"),
        ([], {}, "empty"),
        (None, {}, "empty"),
        ("whsec_", {"signature": "webhook-signature"}, "empty"),
        ("s", {"path": None}, "`path`"),
        ("s", {"body": "parsed and written again"}, "raw bytes"),
        ("s", {"signature": "X-Other"}, "X-Other"),
    ],
)
def test_the_author_s_mistakes_raise(secret, fields, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        verify(secret, **{"headers": {}, "body": b"", "method": "GET", "path": "/", **fields})


def accepts(request, signature, secret):
    fields = {"method": request.method, "path": request.target, "headers": request.headers, "body": request.body}
    return verify(secret, signature=signature, **fields)


@pytest.mark.parametrize(
    ("profile", "method", "signatures"),
    [
        ("audact", "POST", ["X-Signature"]),
        ("audact", "GET", ["X-Signature"]),
        ("thunderphone", "POST", ["X-ThunderPhone-Signature", "X-ThunderPhone-Signature-V2"]),
        ("thunderphone", "DELETE", ["X-ThunderPhone-Signature", "X-ThunderPhone-Signature-V2"]),
        ("retell", "POST", ["X-Retell-Signature"]),
        ("vapi", "POST", []),
        ("plain", "PUT", []),
    ],
)
def test_live_tool_requests(serve, endpoint, tools, profile, method, signatures):
    server = serve([tools[0] | {"profile": profile, "method": method, "secret": [NEW, OLD]}])
    server.invoke(server.start_call(), "search", {"slot": "Zoë + 9/10"})
    [request] = endpoint.requests
    for signature in ["Midcall-Signature", *signatures]:
        assert accepts(request, signature, NEW), signature
        assert not accepts(request, signature, "another"), signature
    assert accepts(request, "Midcall-Signature", OLD)


@pytest.mark.parametrize(
    ("profile", "signature"),
    [
        ("standard", "webhook-signature"),
        ("audact", "X-Audact-Signature"),
        ("thunderphone", "X-ThunderPhone-Signature-V2"),
    ],
)
def test_live_event_notices(serve, endpoint, tools, profile, signature):
    webhook = {"url": f"{endpoint.url}/events?from=midcall", "secret": [NEW, OLD], "profile": profile}
    server = serve({"tools": tools, "webhooks": [webhook]})
    server.invoke(server.start_call(), "search", {"slot": "Zoë"})
    [notice] = wait_until(lambda: endpoint.to("/events"))
    assert [accepts(notice, signature, secret) for secret in (NEW, OLD, "another")] == [True, True, False]
