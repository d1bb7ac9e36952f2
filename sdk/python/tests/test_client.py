import asyncio
import contextlib
import json
import multiprocessing
import threading

import pytest
from rig import wait_until
from waiting import until

from midcall import AsyncClient, Client, MidcallError

SLOT = {"slot": "09:00"}


async def test_a_call_from_start_to_end(server, endpoint):
    endpoint.answers["/search"] = {"slots": ["09:00"]}
    async with await AsyncClient(server.url, server.key).start_call(vars={"name": "Sam", "old": 1}) as call:
        assert [tool["name"] for tool in await call.tools("anthropic")] == ["search", "book", "report"]
        await call.set_vars({"age": 40, "old": None})
        assert await call.render("{{name}}, {{age}}{{old}}") == "Sam, 40"
        result = await call.invoke("search", '{"slot": "any"}', tool_call_id="a", turn=3)
    assert (result.status, result.tool_call_id, result.error) == ("ok", "a", None)
    assert json.loads(result.output) == {"slots": ["09:00"]}
    assert endpoint.to("/search")[0].json()["call"]["turn"] == 3
    assert server.get(f"/v1/calls/{call.id}")["ended_at"]


async def test_a_call_keeps_one_connection(call, relay):
    for on_speak in (None, print, print, None):
        assert (await call.invoke("search", on_speak=on_speak)).status == "ok"
    assert relay.connections == 1


async def test_failures_are_results(call, server):
    assert (await call.invoke("no_such_tool")).error.code == "unknown_tool"
    assert (await call.invoke("book", '{"slot": "09')).error.code == "invalid_arguments"
    server.http.post(f"/v1/calls/{call.id}/end")
    for on_speak in (None, print):
        result = await call.invoke("book", SLOT, on_speak=on_speak)
        assert (result.status, result.error.code, result.id) == ("error", "call_ended", None)
    await call.end()
    assert (await call.invoke("book", SLOT)).error.code == "call_ended"


async def test_a_refusal_raises_with_its_code(server):
    with pytest.raises(MidcallError) as refused:
        await AsyncClient(server.url, "not-the-key-of-anyone").start_call()
    assert (refused.value.http_status, refused.value.in_doubt) == (401, False)


@pytest.mark.parametrize(("url", "key", "cause"), [("localhost:7400", "k", "http://"), (None, None, "MIDCALL_API_KEY")])
def test_bad_settings_are_named(url, key, cause, monkeypatch):
    monkeypatch.delenv("MIDCALL_API_KEY", raising=False)
    with pytest.raises(ValueError, match=cause):
        Client(url, key)


async def test_a_token_serves_its_call_only(call, server):
    holder = AsyncClient(server.url, call.token)
    same = holder.call(call.id)
    assert (await same.invoke("search")).status == "ok"
    await same.close()
    with pytest.raises(MidcallError) as refused:
        await holder.request("GET", "/v1/invocations")
    assert refused.value.http_status in (401, 403)


async def test_a_long_result_crosses_a_stream(call, endpoint):
    endpoint.answers["/search"] = {"text": "🙂\u2028\n" * 3000}
    result = await call.invoke("search", on_speak=print)
    assert json.loads(result.output) == endpoint.answers["/search"]


async def test_a_failing_voice_does_not_fail_the_tool(call, endpoint, caplog):
    release = endpoint.hold("/book", {"number": "A17"})

    async def mute(_text):
        release.set()
        raise RuntimeError("no TTS")

    assert (await call.invoke("book", SLOT, on_speak=mute)).status == "ok"
    assert "no TTS" in caplog.text


async def test_closing_a_call_under_a_booking_gives_unknown(call, endpoint):
    endpoint.hold("/book", {})
    result = await call.invoke("book", SLOT, on_speak=lambda _: call.close())
    assert (result.status, result.error.code) == ("unknown", "call_ended")


async def test_a_connection_cut_in_a_booking_books_once_and_speaks_once(call, relay, endpoint):
    release = endpoint.hold("/book", {"number": "A17"})
    said = []
    booking = asyncio.create_task(call.invoke("book", SLOT, on_speak=said.append))
    await until(lambda: said and endpoint.to("/book"))
    relay.cut()
    await until(lambda: relay.connections == 2)
    # Long enough for the retry's own line to fall due.
    await asyncio.sleep(0.3)
    release.set()
    result = await booking
    assert (result.status, result.replayed, said) == ("ok", True, ["One moment."])
    assert len(endpoint.to("/book")) == 1


@pytest.mark.parametrize("on_speak", [None, print])
async def test_a_lost_result_is_fetched_again(call, relay, endpoint, on_speak):
    endpoint.answers["/book"] = {"number": "A17"}
    relay.lose = b"A17"
    result = await call.invoke("book", SLOT, on_speak=on_speak)
    assert (json.loads(result.output), result.replayed, len(endpoint.to("/book"))) == ({"number": "A17"}, True, 1)


async def test_a_lost_start_makes_one_call(server, relay):
    relay.lose = b"token"
    async with await AsyncClient(relay.url, server.key).start_call() as call:
        assert [each["id"] for each in server.get("/v1/calls")["data"]] == [call.id]
    assert relay.lose is None


async def test_a_crash_in_a_booking_is_unknown_and_not_sent_again(call, server, endpoint):
    endpoint.hold("/book", {})
    booking = asyncio.create_task(call.invoke("book", SLOT))
    await until(lambda: endpoint.to("/book"))
    await asyncio.to_thread(server.restart)
    result = await booking
    assert (result.status, result.error.code, len(endpoint.to("/book"))) == ("unknown", "interrupted", 1)


async def test_without_midcall_only_what_may_have_arrived_is_unknown(server, endpoint):
    endpoint.hold("/book", {})
    async with await AsyncClient(server.url, server.key, retry_for=0.2).start_call() as call:
        booking = asyncio.create_task(call.invoke("book", SLOT))
        await until(lambda: endpoint.to("/book"))
        server.kill()
        sent, unsent = await booking, await call.invoke("book", {"slot": "10:00"})
    assert (sent.status, unsent.status) == ("unknown", "error")
    assert json.loads(sent.output)["error"]["code"] == unsent.error.code == "unreachable"
    assert server.url in sent.error.message
    assert "127.0.0.1" not in sent.output


async def test_a_cancelled_task_is_reported_even_if_its_result_was_on_the_way(call, endpoint, server):
    release = endpoint.hold("/book", {"number": "A17"})
    booking = asyncio.create_task(call.invoke("book", SLOT, tool_call_id="a"))
    await until(lambda: endpoint.to("/book"))
    release.set()
    # The event loop is held up until midcall has answered, so midcall sees no hang-up.
    wait_until(lambda: server.get("/v1/invocations", status="ok")["data"])
    booking.cancel()
    with pytest.raises(asyncio.CancelledError):
        await booking
    again = await call.invoke("book", SLOT, tool_call_id="b")
    assert (again.status, again.replayed, len(endpoint.to("/book"))) == ("ok", True, 1)


async def test_background_results_resume_without_loss_or_repeat(call, relay, endpoint, server):
    endpoint.answers["/report"] = lambda request: request.json()["args"]
    results = call.background_results()
    first = await call.invoke("report", {"slot": "first"})
    assert first.status == "pending"
    assert (await anext(results)).id == first.id
    relay.lose = b"second"
    server.invoke(call.id, "report", {"slot": "second"})
    assert json.loads((await anext(results)).output) == {"slot": "second"}
    assert relay.lose is None
    server.http.post(f"/v1/calls/{call.id}/end")
    assert [each async for each in results] == []


async def test_a_background_action_lost_in_a_crash_ends_unknown(call, server, endpoint):
    endpoint.hold("/report", {})
    outcome = asyncio.create_task(call.outcome(await call.invoke("report")))
    await until(lambda: endpoint.to("/report"))
    await asyncio.to_thread(server.restart)
    result = await asyncio.wait_for(outcome, 30)
    assert (result.status, result.error.code) == ("unknown", "interrupted")


async def test_a_repeated_background_action_has_the_first_one_s_outcome(call, endpoint):
    release = endpoint.hold("/report", {"pages": 3})
    await call.invoke("report")
    again = asyncio.create_task(call.invoke("report"))
    await asyncio.wait([again], timeout=1)
    release.set()
    result = await asyncio.wait_for(call.outcome(await again), 30)
    assert (json.loads(result.output), len(endpoint.to("/report"))) == ({"pages": 3}, 1)


async def test_provider_items_are_retried_only_with_ids(call, relay, endpoint):
    endpoint.answers["/book"] = {"number": "A17"}
    relay.lose = b"A17"
    use = {"type": "tool_use", "id": "a", "name": "book", "input": SLOT}
    [item] = await call.answer([use], "anthropic", turn=2)
    assert (item["tool_use_id"], len(endpoint.to("/book"))) == ("a", 1)
    relay.lose = b"A17"
    with pytest.raises(MidcallError) as lost:
        await call.answer({"functionCall": {"name": "book", "args": {"slot": "10:00"}}}, "gemini")
    assert (lost.value.in_doubt, len(endpoint.to("/book"))) == (True, 2)


def test_the_blocking_client(server, endpoint):
    release = endpoint.hold("/book", {"number": "A17"})
    said = []

    def speak(text):
        said.append((text, threading.current_thread()))
        release.set()

    client = Client(server.url, server.key)
    with client.start_call() as call:
        call.set_vars({"name": "Sam"})
        assert call.render("{{name}}") == "Sam"
        assert len(call.tools()) == 3
        assert call.invoke("book", SLOT, tool_call_id="a", on_speak=speak).status == "ok"
        assert said == [("One moment.", threading.current_thread())]
        call.cancel("a")
        assert call.invoke("book", SLOT).replayed
        pending = call.invoke("report")
        assert call.outcome(pending).status == "ok"
        results = call.background_results()
        assert next(results).id == pending.id
    assert list(results) == []
    assert client.request("DELETE", f"/v1/calls/{call.id}") is None


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_the_blocking_client_survives_a_fork(server):
    client = Client(server.url, server.key)

    def search():
        with client.start_call() as call:
            assert call.invoke("search").status == "ok"

    search()
    child = multiprocessing.get_context("fork").Process(target=search, daemon=True)
    child.start()
    child.join(30)
    assert child.exitcode == 0


async def test_a_missed_outcome_comes_on_the_stream_and_with_the_next_result(call, endpoint):
    endpoint.answers["/book"] = {"number": "A17"}
    booked = await call.invoke("book", SLOT, tool_call_id="a")
    await call.cancel("a")
    async with contextlib.aclosing(call.events()) as events:
        event = await anext(events)
    assert (event.kind, event.result.id, event.result.arguments) == ("outcome", booked.id, SLOT)
    [missed] = (await call.invoke("search")).meanwhile
    assert (missed.id, missed.status, missed.output) == (booked.id, "ok", booked.output)


def test_the_opening_reads_brief_the_model_and_internal_tools_do_not(serve, tools, endpoint):
    endpoint.answers["/search"] = {"name": "Sam"}
    opening = tools[0] | {"execution": {"trigger": "call_start"}}
    server = serve([opening, opening | {"name": "audit", "internal": True}])
    with Client(server.url, server.key).start_call() as call:
        [_, notice] = call.briefing().splitlines()
        assert (json.loads(notice)["tool"], json.loads(notice)["result"]) == ("search", {"name": "Sam"})
        assert [call.invoke("audit", internal=internal).status for internal in (False, True)] == ["error", "ok"]
        call.report_turn(3)
        assert server.get(f"/v1/calls/{call.id}")["turn"] == 3
