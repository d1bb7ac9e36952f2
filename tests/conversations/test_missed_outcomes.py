"""How a model that was interrupted learns what became of its action, without having to act."""

import json
from contextlib import closing
from http.client import HTTPConnection

import pytest
from conversation import BRIEF, Conversation, call_fixture, clinic_fixture, message, news, output
from rig import wait_until

__all__ = ["call_fixture", "clinic_fixture"]

MONDAY = ("book", {"slot": "Monday"}, "ok")
BACKGROUND = {"execution": {"background": True}}


def outcomes(call):
    return [(event["name"], event["arguments"], event["status"]) for name, event in call.stream() if name == "outcome"]


def mcp(call, method, params, **fields):
    return call.client.send(
        "POST", f"{call.path}/mcp", {"jsonrpc": "2.0", "method": method, "params": params, **fields}
    )


def test_what_the_model_saw_is_no_news(call):
    call.ask("book", slot="Monday")
    call.miss("hours")
    assert news(call.ask("hours")) == []
    assert outcomes(call) == []


def test_a_missed_booking_is_listed_until_a_result_with_it_is_seen(call):
    call.miss("book", slot="Monday")
    assert news(call.miss("hours", id="also missed")) == [MONDAY]
    seen = call.ask("text", text="hello")
    assert news(seen) == [MONDAY]
    assert output(seen["meanwhile"][0]) == {"booking": {"number": 17}}
    assert news(call.ask("hours")) == []
    assert outcomes(call) == [MONDAY]


def test_hearing_of_a_write_does_not_make_its_repeat_a_second_one(call, clinic):
    call.miss("text", text="hello")
    assert news(call.ask("hours")) == [("text", {"text": "hello"}, "ok")]
    assert call.ask("text", text="hello")["replayed"]
    assert len(clinic.got("text")) == 1


def test_a_repeat_that_gives_the_result_ends_the_news(call):
    call.miss("book", slot="Monday")
    assert news(call.ask("book", slot="Monday")) == []
    assert news(call.ask("hours")) == []


def test_many_are_listed_in_order_over_several_results(call):
    texts = [str(number) for number in range(12)]
    for text in texts:
        call.miss("text", id=text, text=text)
    listed = [arguments["text"] for _ in range(3) for _, arguments, _ in news(call.ask("hours"))]
    assert listed == texts


@pytest.mark.parametrize(("answer", "status"), [(None, "ok"), ((409, {}), "error")])
def test_a_late_answer_is_news_and_the_log_keeps_what_was_told(call, clinic, tenant, answer, status):
    tenant.define(*clinic.tools(book=BRIEF))
    delay = clinic.delay("book", answer)
    told = call.ask("book", slot="Monday")
    delay.release()
    call.wait_for_status(told, status)
    assert call.log()[0]["told"] == {"status": "unknown", "output": told["output"]}
    assert news(call.ask("hours")) == outcomes(call) == [("book", {"slot": "Monday"}, status)]


def test_a_persons_word_is_news(call, clinic):
    clinic.fail_once("book", 500)
    call.settle(call.ask("book", slot="Monday"), "ok")
    assert news(call.ask("hours")) == outcomes(call) == [MONDAY]


def test_hanging_up_on_a_batch_makes_news_of_the_part_that_was_done(call, clinic, tenant):
    slow = clinic.delay("text")
    body = json.dumps(message(("a", "book", {"slot": "Monday"}), ("b", "text", {"text": "booked"})))
    headers = {"Authorization": f"Bearer {tenant.key}", "Content-Type": "application/json"}
    with closing(HTTPConnection(tenant.url.removeprefix("http://"))) as connection:
        connection.request("POST", f"{call.path}/invoke?format=openai-chat", body, headers)
        slow.wait_for_request()
        wait_until(clinic.slots)
    assert wait_until(lambda: news(call.ask("hours"))) == [MONDAY]
    slow.release()


def test_news_outlasts_a_crash(serve, clinic):
    server = serve(clinic.tools())
    call = Conversation(server)
    call.miss("book", slot="Monday")
    server.restart()
    assert news(call.ask("hours")) == outcomes(call) == [MONDAY]


def test_a_background_action_is_news_to_a_runtime_without_a_stream(call, clinic, tenant):
    tenant.define(*clinic.tools(book=BACKGROUND))
    call.wait_for_status(call.ask("book", slot="Monday"), "ok")
    assert news(call.ask("hours")) == [MONDAY]


def test_so_is_one_that_was_pending_and_then_never_sent(call, clinic, tenant):
    tenant.define(*clinic.tools(note=BACKGROUND))
    finish_look_up = clinic.keep_waiting(call, "find", (404, {}), id="a", name="Ann")
    note = call.ask("note", text="allergic")
    assert note["status"] == "pending"
    listed_at_once = news(finish_look_up())
    call.wait_for_status(note, "error")
    assert listed_at_once + news(call.ask("hours")) == [("note", {"text": "allergic"}, "error")]


def test_one_result_of_a_providers_batch_has_the_news_in_its_text(call):
    call.miss("book", slot="Monday")
    results = call.batch(("a", "hours", {}), ("b", "text", {"text": "hello"}))
    [listed] = [result["meanwhile"]["actions"] for result in results if "meanwhile" in result]
    assert listed == [
        {"name": "book", "arguments": {"slot": "Monday"}, "status": "ok", "output": {"booking": {"number": 17}}}
    ]


def test_long_answers_leave_room_for_the_news(call, clinic):
    clinic.endpoint.answers["/text"] = clinic.endpoint.answers["/hours"] = {"page": "word " * 2900}
    call.miss("text", text="hello")
    [read] = call.batch(("a", "hours", {}))
    assert [action["arguments"] for action in read["meanwhile"]["actions"]] == [{"text": "hello"}]
    assert len(json.dumps(read, ensure_ascii=False, separators=(",", ":"))) <= 15_000


def test_gemini_lives_cancellation_makes_news(call, tenant):
    def live(message):
        return tenant.send("POST", f"{call.path}/invoke", message, format="gemini")["results"]

    live({"toolCall": {"functionCalls": [{"id": "a", "name": "book", "args": {"slot": "Monday"}}]}})
    live({"toolCallCancellation": {"ids": ["a"]}})
    [read] = live({"toolCall": {"functionCalls": [{"id": "b", "name": "hours", "args": {}}]}})
    [action] = read["functionResponse"]["response"]["output"]["meanwhile"]["actions"]
    assert (action["name"], action["arguments"], action["status"]) == MONDAY


def test_mcps_cancellation_makes_news(call):
    mcp(call, "tools/call", {"name": "book", "arguments": {"slot": "Monday"}}, id=1)
    mcp(call, "notifications/cancelled", {"requestId": 1})
    [block] = mcp(call, "tools/call", {"name": "hours"}, id=2)["result"]["content"]
    [action] = json.loads(block["text"])["meanwhile"]["actions"]
    assert (action["name"], action["arguments"], action["status"]) == MONDAY


def test_mcps_cancellation_names_only_the_latest_request_with_its_id(call):
    mcp(call, "tools/call", {"name": "book", "arguments": {"slot": "Monday"}}, id=1)
    mcp(call, "tools/call", {"name": "hours"}, id=1)
    mcp(call, "notifications/cancelled", {"requestId": 1})
    assert outcomes(call) == []


def test_the_log_has_each_read_as_soon_as_it_is_answered(call):
    for _ in range(10):
        read = call.ask("hours")
        assert call.log()[-1]["id"] == read["id"]
