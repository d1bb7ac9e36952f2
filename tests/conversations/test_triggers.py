"""Tools that the model does not ask for: `internal`, `call_start` and `call_end`."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from diary import ANN, NINE, Diary, logged, output, sent, verdict
from rig import refusal, wait_until

AT_START = {"trigger": "call_start"}
AT_END = {"trigger": "call_end"}


@pytest.fixture
def diary(endpoint):
    return Diary(endpoint)


def find(diary, **fields):
    return diary.tool("find", effect="read", response_vars=[{"name": "patient", "json_path": "id"}], **fields)


def summary(diary, variable, **fields):
    """A `call_end` tool that is sent one variable."""
    parameters = {"type": "object", "properties": {variable: {"const": "{{" + variable + "}}"}}}
    return diary.tool("summary", **{"internal": True, "execution": AT_END, "parameters": parameters, **fields})


def end(client, call):
    client.send("POST", f"/v1/calls/{call}/end")


def mcp(client, call, method, **params):
    return client.send("POST", f"/v1/calls/{call}/mcp", {"jsonrpc": "2.0", "id": 1, "method": method, "params": params})


def test_an_internal_tool_is_not_listed_suggested_or_run_for_the_model(tenant, endpoint, diary):
    tenant.define(diary.tool("refund", internal=True), diary.tool("hours"))
    call = tenant.start_call()
    for provider in ["openai-chat", "anthropic", "gemini"]:
        listed = str(tenant.get(f"/v1/calls/{call}/tools", format=provider))
        assert "hours" in listed
        assert "refund" not in listed
    assert [tool["name"] for tool in mcp(tenant, call, "tools/list")["result"]["tools"]] == ["hours"]

    assert verdict(tenant.invoke(call, "refund")) == "unknown_tool"
    assert "refund" not in tenant.invoke(call, "refnud")["output"]
    mcp(tenant, call, "tools/call", name="refund")
    use = {"type": "tool_use", "id": "a", "name": "refund", "input": {"internal": True}}
    tenant.send("POST", f"/v1/calls/{call}/invoke", {"role": "assistant", "content": [use]}, format="anthropic")
    assert endpoint.requests == []


def test_a_tenants_key_can_use_an_internal_tool_and_a_calls_token_cannot(platform, tenant, endpoint, diary):
    tenant.define(diary.tool("refund", internal=True))
    call = tenant.send("POST", "/v1/calls", {})
    asked = {"name": "refund", "internal": True}
    assert refusal(platform.client(call["token"]).http.post(f"/v1/calls/{call['id']}/invoke", json=asked))[0] == 403
    assert verdict(tenant.invoke(call["id"], "refund", internal=True)) == "ok"
    assert len(endpoint.requests) == 1


def test_words_wait_for_the_look_up_that_they_need(tenant, endpoint, diary):
    def slow_answer(_request):
        time.sleep(0.1)
        return {"id": "ann"}

    endpoint.answers["/find"] = slow_answer
    tenant.define(find(diary, execution=AT_START), diary.tool("note", description="A note on {{patient}}"))
    greeting = tenant.send("POST", f"/v1/calls/{tenant.start_call()}/render", {"text": "Hello {{patient}}"})
    assert greeting == {"text": "Hello ann"}
    assert "A note on ann" in str(tenant.get(f"/v1/calls/{tenant.start_call()}/tools"))
    assert "A note on ann" in str(mcp(tenant, tenant.start_call(), "tools/list"))
    [result] = tenant.get(f"/v1/calls/{tenant.start_call()}/opening")["results"]
    assert (result["name"], output(result)) == ("find", {"id": "ann"})


def test_a_look_up_that_hangs_does_not_hold_up_the_greeting_for_ever(tenant, endpoint, diary):
    release = endpoint.hold("/find", {"id": "ann"})
    tenant.define(find(diary, execution=AT_START))
    call = tenant.start_call()
    assert tenant.send("POST", f"/v1/calls/{call}/render", {"text": "Hello {{patient}}"}) == {"text": "Hello "}
    assert logged(tenant, call, "find")[0]["status"] == "pending"
    release.set()


def test_the_opening_leaves_out_internal_reads(tenant, endpoint, diary):
    endpoint.answers["/find"] = {"id": "ann"}
    tenant.define(
        find(diary, execution=AT_START, internal=True), diary.tool("hours", effect="read", execution=AT_START)
    )
    call = tenant.start_call()
    assert tenant.send("POST", f"/v1/calls/{call}/render", {"text": "{{patient}}"}) == {"text": "ann"}
    assert [result["name"] for result in tenant.get(f"/v1/calls/{call}/opening")["results"]] == ["hours"]


def test_ending_a_call_twice_gives_one_summary_and_one_notice(tenant, endpoint, diary):
    tenant.define(summary(diary, "patient"))
    tenant.send("POST", "/v1/webhooks", {"url": f"{endpoint.url}/ended", "events": ["call.ended"]})
    tenant.send("POST", "/v1/webhooks", {"url": f"{endpoint.url}/tools"})
    call = tenant.start_call(vars=ANN)
    tenant.send("PATCH", f"/v1/calls/{call}", {"vars": {"patient": "bob"}})
    end(tenant, call)
    end(tenant, call)

    notices = [sent(endpoint, path)[0].json() for path in ["/ended", "/tools"]]
    assert [notice["type"] for notice in notices] == ["call.ended", "tool.completed"]
    assert notices[0]["data"]["call"]["vars"] == {"patient": "bob"}
    assert len(tenant.get("/v1/deliveries")["data"]) == 2
    assert [request.json() for request in endpoint.to("/summary")] == [{"patient": "bob"}]


def test_erasing_an_open_call_tells_nobody_of_it(tenant, endpoint, diary):
    tenant.define(summary(diary, "patient"))
    tenant.send("POST", "/v1/webhooks", {"url": f"{endpoint.url}/ended", "events": ["call.ended"]})
    for _ in range(5):
        tenant.send("DELETE", f"/v1/calls/{tenant.start_call(vars=ANN)}")
    end(tenant, tenant.start_call(vars={"patient": "bob"}))
    wait_until(lambda: len([request for request in endpoint.requests if "bob" in str(request.json())]) == 2)
    assert len(endpoint.requests) == 2


def test_the_summary_has_the_booking_that_was_out_when_the_caller_hung_up(tenant, endpoint, diary):
    tenant.define(*diary.tools(), summary(diary, "booking"))
    call, release = tenant.start_call(), endpoint.hold("/book", {"number": 7})
    with ThreadPoolExecutor() as pool:
        pool.submit(tenant.invoke, call, "book", NINE)
        sent(endpoint, "/book")
        end(tenant, call)
        wait_until(lambda: logged(tenant, call, "summary"))
        release.set()
    assert sent(endpoint, "/summary")[0].json() == {"booking": 7}


def test_a_crash_neither_loses_a_read_at_the_end_nor_repeats_a_write(serve, endpoint, diary):
    server = serve([summary(diary, "patient"), diary.tool("audit", effect="read", internal=True, execution=AT_END)])
    call = server.start_call(vars=ANN)
    endpoint.hold("/summary", {})
    endpoint.hold("/audit", {})
    end(server, call)
    sent(endpoint, "/summary")
    sent(endpoint, "/audit")
    endpoint.answers["/audit"] = {}
    server.restart()

    wait_until(lambda: logged(server, call, "audit")[-1]["status"] == "ok")
    wait_until(lambda: logged(server, call, "summary")[0]["status"] == "unknown")
    assert len(endpoint.to("/summary")) == 1


def test_the_summary_is_sent_although_the_caller_hung_up_during_a_look_up(tenant, endpoint, diary):
    tenant.define(find(diary), summary(diary, "patient"))
    call = tenant.start_call(vars=ANN)
    endpoint.hold("/find", {"id": "bob"})
    with ThreadPoolExecutor() as pool:
        pool.submit(tenant.invoke, call, "find")
        sent(endpoint, "/find")
        end(tenant, call)
    wait_until(lambda: any(entry["status"] != "pending" for entry in logged(tenant, call, "summary")))
    assert [request.json() for request in endpoint.to("/summary")] == [ANN]


def test_the_summary_is_sent_although_a_booking_takes_longer_than_its_timeout(tenant, endpoint, diary):
    impatient = summary(diary, "booking", execution={**AT_END, "timeout_ms": 1000})
    tenant.define(*diary.tools(execution={"timeout_ms": 3000}), impatient)
    call, release = tenant.start_call(vars={"booking": 7}), endpoint.hold("/book", {"number": 8})
    with ThreadPoolExecutor() as pool:
        pool.submit(tenant.invoke, call, "book", NINE)
        sent(endpoint, "/book")
        end(tenant, call)
    assert [request.json() for request in sent(endpoint, "/summary")] == [{"booking": 7}]
    release.set()


def test_steps_at_the_end_survive_a_crash(serve, endpoint, diary):
    wrap_up = {"name": "wrap_up", "internal": True, "execution": AT_END, "steps": [{"tool": "find"}, {"tool": "note"}]}
    server = serve([find(diary), diary.tool("note"), wrap_up])
    endpoint.hold("/find", {})
    end(server, server.start_call())
    sent(endpoint, "/find")
    endpoint.answers["/find"] = {"id": "ann"}
    server.restart()
    assert len(sent(endpoint, "/note")) == 1


def test_the_opening_gives_nothing_sensitive_once_the_call_has_ended(tenant, endpoint, diary):
    endpoint.answers["/find"] = {"id": "ann", "insurance": "QQ123456C"}
    tenant.define(find(diary, execution=AT_START, sensitive=["insurance"]))
    call = tenant.start_call()
    assert "QQ123456C" in tenant.http.get(f"/v1/calls/{call}/opening").text
    end(tenant, call)
    assert "QQ123456C" not in tenant.http.get(f"/v1/calls/{call}/opening").text


def test_the_model_cannot_get_an_internal_result_by_reusing_its_id(tenant, diary):
    tenant.define(diary.tool("refund", internal=True))
    call = tenant.start_call()
    tenant.invoke(call, "refund", {}, internal=True, tool_call_id="1")
    assert verdict(tenant.invoke(call, "refund", {}, tool_call_id="1")) == "unknown_tool"
