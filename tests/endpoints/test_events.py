"""Notices to event endpoints."""

import base64
import json

import pytest
from manual import example
from rig import Endpoint, refusal, wait_until
from signatures import digest, stamped
from standardwebhooks import Webhook

SECRET = "whsec_" + base64.b64encode(b"a key for event notices!").decode()
SLOT = {"type": "object", "properties": {"slot": {"type": "string"}}}


@pytest.fixture
def subscribe(tenant, endpoint):
    """Defines three tools, and gives a function that adds an event endpoint."""
    endpoint.answers["/broken"] = (500, {})
    tenant.define(
        {"name": "book", "url": endpoint.url, "parameters": SLOT, "effect": "once", "identity": [], "undone_by": []},
        {"name": "look", "url": endpoint.url, "method": "GET"},
        {"name": "broken", "url": f"{endpoint.url}/broken"},
    )
    return lambda path, **fields: tenant.send("POST", "/v1/webhooks", {"url": endpoint.url + path, **fields})["id"]


def received(endpoint, path, count=1):
    wait_until(lambda: len(endpoint.to(path)) >= count)
    return endpoint.to(path)


def all_delivered(tenant):
    wait_until(lambda: not tenant.get("/v1/deliveries", status="pending")["data"])


def test_each_profile_has_its_own_type_and_signature(tenant, endpoint, subscribe):
    for profile in ("standard", "audact", "thunderphone"):
        subscribe(f"/{profile}", profile=profile, secret=SECRET)
    result = tenant.use("book", {"slot": "noon"}, id="c", number=9)
    data = {"call_id": "c", "tool_name": "book", "arguments": {"slot": "noon"}, "status": "ok"}
    data |= {"output": result["output"], "invocation_id": result["id"]}

    [standard] = received(endpoint, "/standard")
    notice = Webhook(SECRET).verify(standard.body, dict(standard.headers))
    assert (notice["type"], notice["id"], notice["data"]) == ("tool.completed", standard.headers["webhook-id"], data)

    [audact] = received(endpoint, "/audact")
    time, signatures = stamped(audact.headers["X-Audact-Signature"])
    assert signatures == [digest(SECRET, time, audact.body, joint=b".")]
    assert (audact.json()["type"], audact.json()["data"]) == ("tool.completed", data)

    [thunder] = received(endpoint, "/thunderphone")
    time, signatures = stamped(thunder.headers["X-ThunderPhone-Signature-V2"])
    assert signatures == [digest(SECRET, time, "POST", "/thunderphone", thunder.body)]
    assert thunder.headers["X-ThunderPhone-Signature"] == digest(SECRET, thunder.body)
    assert (thunder.json()["type"], thunder.json()["data"]) == ("telephony.tool", {**data, "call_id": 9})


def test_filters_choose_notices_and_a_replay_sends_none(tenant, endpoint, subscribe):
    everything = subscribe("/all")
    subscribe("/books", tools=["book"])
    subscribe("/failures", statuses=["error", "unknown"])
    call = tenant.start_call()
    for name in ("book", "book", "look", "broken", "absent"):
        tenant.invoke(call, name)
    all_delivered(tenant)

    def told(path):
        return sorted(notice.json()["data"]["tool_name"] for notice in endpoint.to(path))

    assert told("/all") == ["absent", "book", "broken", "look"]
    assert (told("/books"), told("/failures")) == (["book"], ["absent", "broken"])
    assert [len(page) for page in tenant.pages("/v1/deliveries", webhook_id=everything, limit=3)] == [3, 1]


def test_settling_is_news_even_to_an_endpoint_that_wants_only_unknowns(tenant, endpoint, subscribe):
    subscribe("/doubts", statuses=["unknown"])
    path = f"/v1/invocations/{tenant.use('broken')['id']}/settle"
    received(endpoint, "/doubts")
    assert tenant.send("POST", path, {"status": "ok", "output": {"ticket": 4}})["settled_by"] == "person"
    assert refusal(tenant.http.post(path, json={"status": "error"})) == (409, "not_unknown")
    notice = received(endpoint, "/doubts", 2)[1].json()
    assert (notice["type"], notice["data"]["status"]) == ("tool.settled", "ok")
    assert json.loads(notice["data"]["output"]) == {"ticket": 4}


def test_a_refused_notice_comes_again_unchanged_and_can_be_resent(tenant, endpoint, subscribe):
    answers = iter([(503, {})])
    endpoint.answers["/flaky"] = lambda _: next(answers, {})
    queued = tenant.send("POST", f"/v1/webhooks/{subscribe('/flaky')}/test")
    all_delivered(tenant)
    tenant.send("POST", f"/v1/deliveries/{queued['id']}/resend")
    all_delivered(tenant)
    delivery = tenant.get(f"/v1/deliveries/{queued['id']}")
    assert (delivery["type"], delivery["status"], delivery["next_attempt_at"]) == ("webhook.test", "delivered", None)
    assert [attempt["http_status"] for attempt in delivery["attempt_log"]] == [503, 200, 200]
    assert [notice.body.decode() for notice in endpoint.to("/flaky")] == [delivery["body"]] * 3


def test_an_endpoint_s_new_secret_signs_beside_the_old(tenant, endpoint, subscribe):
    path, new = f"/v1/webhooks/{subscribe('/a', secret=SECRET)}", "whsec_" + base64.b64encode(b"the next key").decode()
    assert tenant.send("PUT", path, {**tenant.get(path), "secret": new})["secret"] == "***"
    tenant.send("POST", f"{path}/test")
    [notice] = received(endpoint, "/a")
    assert Webhook(SECRET).verify(notice.body, dict(notice.headers)) == Webhook(new).verify(
        notice.body, dict(notice.headers)
    )


def test_a_receiver_that_hangs_delays_neither_tools_nor_other_receivers(tenant, endpoint, subscribe):
    release, stuck = endpoint.hold("/stuck", {}), subscribe("/stuck")
    subscribe("/quick")
    call = tenant.start_call()
    for _ in range(40):
        tenant.invoke(call, "look")
    received(endpoint, "/quick", 40)
    assert [delivery["attempts"] for delivery in tenant.get("/v1/deliveries", webhook_id=stuck)["data"]] == [0] * 40
    release.set()
    assert len({notice.json()["id"] for notice in received(endpoint, "/stuck", 40)}) == 40


def test_notices_pass_the_address_check_and_end_with_their_endpoint(tenant):
    with Endpoint("127.0.0.2") as barred:
        path = "/v1/webhooks/" + tenant.send("POST", "/v1/webhooks", {"url": barred.url})["id"]
        delivery = "/v1/deliveries/" + tenant.send("POST", f"{path}/test")["id"]
        assert "loopback" in wait_until(lambda: tenant.get(delivery)["attempt_log"])[0]["error"]
        tenant.send("DELETE", path)
        [failed] = wait_until(lambda: tenant.get("/v1/deliveries", status="failed")["data"])
        assert "removed" in failed["attempt_log"][-1]["error"]
        assert barred.connections == 0


def test_a_notice_that_would_pass_for_a_tool_request_is_refused_in_either_order(tenant, endpoint):
    notices, settings = {"url": endpoint.url, "profile": "thunderphone"}, {"webhook_url": endpoint.url}
    added = tenant.send("POST", "/v1/webhooks", notices)
    assert refusal(tenant.http.patch("/v1/settings", json=settings)) == (400, "invalid_definition")
    tenant.send("DELETE", f"/v1/webhooks/{added['id']}")
    tenant.send("PATCH", "/v1/settings", settings)
    assert refusal(tenant.http.post("/v1/webhooks", json=notices)) == (400, "invalid_definition")


def test_a_notice_outlives_a_crash(serve, endpoint):
    endpoint.answers["/events"] = (500, {})
    server = serve({"tools": [{"name": "book", "url": endpoint.url}], "webhooks": [{"url": f"{endpoint.url}/events"}]})
    server.use("book")
    wait_until(lambda: server.get("/v1/deliveries")["data"][0]["attempts"])
    server.kill()
    del endpoint.answers["/events"]
    server.restart()
    all_delivered(server)
    assert len({notice.body for notice in received(endpoint, "/events", 2)}) == 1


def test_the_page_s_examples(endpoint, serve, tmp_path):
    (tmp_path / "tools.yaml").write_text(example("events.md", "yaml"))
    server = serve(tmp_path / "tools.yaml", env={"EVENTS_URL": f"{endpoint.url}/events", "EVENTS_SECRET": SECRET})
    server.use("absent")
    [notice], program, shown = received(endpoint, "/events"), {}, json.loads(example("events.md", "json"))
    exec(example("events.md", "python"), program)
    assert program["receive"](SECRET, notice.body, dict(notice.headers)) == (notice.json()["id"], "error")
    assert (set(notice.json()), set(notice.json()["data"])) == (set(shown), set(shown["data"]))
