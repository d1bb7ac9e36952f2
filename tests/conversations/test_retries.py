"""A runtime that heard no answer sends the same request again. It gets the same result, and nothing is done twice."""

import pytest
from conversation import BRIEF, TEXT, Conversation, call_fixture, clinic_fixture, ending, output, setting
from rig import refusal, wait_until

__all__ = ["call_fixture", "clinic_fixture"]


def assert_given_again(retry, first):
    assert (retry["id"], retry["status"], retry["output"]) == (first["id"], first["status"], first["output"])
    assert retry["replayed"]


def test_a_retry_does_not_bring_back_a_cancelled_booking(call, clinic):
    first = call.ask("book", id="a", slot="Monday")
    call.ask("cancel", number="17")
    assert_given_again(call.ask("book", id="a", slot="Monday"), first)
    assert clinic.slots() == []


def test_a_retry_is_not_sent_to_the_patient_found_since(call, clinic):
    call.ask("find", name="Ann")
    first = call.ask("note", id="a", text="allergic")
    call.ask("find", name="Bob")
    assert_given_again(call.ask("note", id="a", text="allergic"), first)
    assert clinic.got("note") == [{"patient": "ann", "text": "allergic"}]


def test_a_retry_leaves_the_variables_of_a_later_action(call):
    call.ask("book", id="a", slot="Monday")
    call.ask("book", id="b", slot="Tuesday")
    call.ask("book", id="a", slot="Monday")
    assert call.variables() == {"booking": 18}


@pytest.mark.parametrize(
    "change",
    [
        pytest.param({"parameters": {"type": "object", "properties": {"to": TEXT}, "required": ["to"]}}, id="schema"),
        pytest.param({"guard": {"at_most": 1}}, id="guard"),
        pytest.param({"effect": "read"}, id="effect"),
        pytest.param({"internal": True}, id="hidden"),
        pytest.param({"name": "send_text"}, id="removed"),
    ],
)
def test_retries_outlast_a_changed_definition(call, clinic, tenant, change):
    first = call.ask("text", id="a", text="hello")
    for tools in [clinic.tools(text=change), clinic.tools(text=change), clinic.tools()]:
        tenant.define(*tools)
        assert_given_again(call.ask("text", id="a", text="hello"), first)
    assert len(clinic.got("text")) == 1


def test_a_retry_is_answered_while_the_tenant_is_at_its_limit(call, clinic, tenant, platform):
    first = call.ask("book", id="a", slot="Monday")
    platform.operator.send("PATCH", f"/v1/tenants/{tenant.id}", {"limits": {"in_flight": 1}})
    finish_read = clinic.keep_waiting(call, "hours")
    assert ending(call.ask("text", text="hello")) == ("error", "rate_limited")
    assert_given_again(call.ask("book", id="a", slot="Monday"), first)
    finish_read()


def test_a_retry_is_answered_while_the_breaker_is_open(call, clinic, tenant):
    first = call.ask("text", id="a", text="hello")
    clinic.endpoint.answers["/text"] = (500, {})
    wait_until(lambda: ending(Conversation(tenant).ask("text")) == ("error", "circuit_open"))
    assert_given_again(call.ask("text", id="a", text="hello"), first)


def test_only_a_retry_is_answered_after_the_end_of_the_call(call, clinic, tenant):
    first = call.ask("book", id="a", slot="Monday")
    call.end()
    assert_given_again(call.ask("book", id="a", slot="Monday"), first)
    another = {"name": "book", "arguments": {"slot": "Tuesday"}, "tool_call_id": "a"}
    assert refusal(tenant.http.post(f"{call.path}/invoke", json=another)) == (409, "call_ended")
    assert clinic.slots() == ["Monday"]


def test_a_retry_after_a_crash_is_answered_from_the_store(serve, clinic):
    server = serve(clinic.tools())
    call = Conversation(server)
    first = call.ask("book", id="a", slot="Monday")
    call.ask("cancel", number="17")
    server.restart()
    assert_given_again(call.ask("book", id="a", slot="Monday"), first)
    assert clinic.slots() == []


def test_a_retry_after_an_error_is_run_again(call, clinic):
    clinic.fail_once("book", 409)
    statuses = [call.ask("book", id="a", slot="Monday")["status"] for _ in range(3)]
    assert statuses == ["error", "ok", "ok"]
    assert clinic.slots() == ["Monday"]


def test_a_retry_of_an_unknown_is_not_a_resend(call, clinic):
    clinic.fail_once("text", 500)
    first = call.ask("text", id="a", turn=1, text="hello")
    call.ask("hours", turn=2)
    assert_given_again(call.ask("text", id="a", turn=1, text="hello"), first)
    assert (first["status"], len(clinic.got("text"))) == ("unknown", 1)


def test_an_id_that_a_model_reuses_is_no_retry(call, clinic):
    call.ask("text", id="call_0", turn=1, text="hello")
    call.ask("text", id="call_0", turn=1, text="goodbye")
    call.ask("text", id="call_0", turn=2, text="goodbye")
    assert [sent["text"] for sent in clinic.got("text")] == ["hello", "goodbye", "goodbye"]


@pytest.mark.parametrize("ids", ["abcd", "aaaa", [""] * 4], ids=["own ids", "one id", "no ids"])
def test_a_batch_that_comes_again_sends_only_its_reads(call, clinic, ids):
    tools = ["book", "cancel", "text", "hours"]
    message = list(zip(ids, tools, [{"slot": "Monday"}, {"number": "17"}, {"text": "sorry"}, {}], strict=True))
    first = call.batch(*message, turn=1)
    assert call.batch(*message, turn=1) == first
    assert call.batch(*message, turn=1) == first
    assert [len(clinic.got(tool)) for tool in tools] == [1, 1, 1, 3]


def test_a_batch_that_comes_again_books_if_its_cancel_now_succeeds(call, clinic):
    call.ask("book", slot="Monday")
    clinic.fail_once("cancel", 409)
    message = [("a", "cancel", {"number": "17"}), ("b", "book", {"slot": "Monday"})]
    assert call.batch(*message)[1]["already_done"]
    assert call.batch(*message) == [{"cancelled": True}, {"booking": {"number": 18}}]
    assert clinic.diary == {18: "Monday"}


@pytest.mark.parametrize(("status", "requests"), [(409, 1), (422, 1), (429, 2)])
def test_a_booking_is_tried_again_only_if_the_endpoint_asks_for_that(call, clinic, tenant, status, requests):
    tenant.define(*clinic.tools(book={"execution": {"retry": "safe"}}))
    clinic.fail_once("book", status)
    call.ask("book", slot="Monday")
    assert len(clinic.got("book")) == requests


def test_one_instant_is_one_booking_however_it_is_spelled(call, clinic, tenant):
    instant = {"type": "object", "properties": {"slot": {"type": "string", "format": "date-time"}}}
    tenant.define(*clinic.tools(book={"parameters": instant}))
    spellings = ["2091-01-05T19:00:00Z", "2091-01-05T14:00:00-05:00", "2091-01-05T19:00:00.000+00:00"]
    assert [call.ask("book", slot=slot)["status"] for slot in spellings] == ["ok"] * 3
    assert clinic.slots() == spellings[:1]


def test_a_tool_that_becomes_once_remembers_what_it_did_as_a_write(call, clinic, tenant):
    tenant.define(*clinic.tools(book={"effect": "write", "undone_by": []}))
    call.ask("book", slot="Monday")
    call.ask("text", text="booked")
    tenant.define(*clinic.tools())
    assert output(call.ask("book", slot="Monday"))["already_done"]
    assert clinic.slots() == ["Monday"]


class TestACorrection:
    """The tool acts once a call, and the caller says "no wait, Thursday" while Tuesday is being booked."""

    @pytest.fixture
    def correct(self, call, clinic, tenant):
        """Gives Thursday's result, when the clinic answers Tuesday as usual or with `answer`."""

        def correct(answer=None):
            tenant.define(*clinic.tools(book={"identity": []}))
            finish_tuesday = clinic.keep_waiting(call, "book", answer, slot="Tuesday")
            thursday = call.begin("book", slot="Thursday")
            call.wait_for_entries(2)
            finish_tuesday()
            return thursday.result()

        return correct

    def test_is_told_what_was_booked_instead(self, correct, clinic):
        told = output(correct())
        assert (told["already_done"], told["arguments"]) == (True, {"slot": "Tuesday"})
        assert clinic.slots() == ["Tuesday"]

    def test_is_told_what_may_have_been(self, correct, clinic):
        result = correct((500, {}))
        assert (result["status"], output(result)["arguments"]) == ("unknown", {"slot": "Tuesday"})
        assert len(clinic.got("book")) == 1

    def test_is_sent_if_the_first_failed(self, correct, clinic):
        assert correct((409, {}))["status"] == "ok"
        assert clinic.slots() == ["Thursday"]

    def test_is_told_what_is_still_awaited_at_its_deadline(self, call, clinic, tenant):
        tenant.define(*clinic.tools(book={"identity": [], **BRIEF}))
        delay = clinic.delay("book")
        call.ask("book", slot="Tuesday")
        result = call.ask("book", slot="Thursday")
        delay.release()
        assert (result["status"], output(result)["arguments"]) == ("unknown", {"slot": "Tuesday"})


class TestSettingAnAddress:
    @pytest.fixture(autouse=True)
    def _tool(self, call, clinic, tenant):
        tenant.define(clinic.tool("move", "street", effect="idempotent"))

    def streets(self, clinic):
        return [sent["street"] for sent in clinic.got("move")]

    def test_an_unseen_success_is_given_to_its_repeat(self, call, clinic):
        call.miss("move", street="Elm")
        assert call.ask("move", street="Elm")["status"] == "ok"
        assert self.streets(clinic) == ["Elm"]

    def test_it_is_set_back_after_another(self, call, clinic):
        call.miss("move", street="Elm")
        call.ask("move", street="Oak")
        call.ask("move", street="Elm")
        assert self.streets(clinic) == ["Elm", "Oak", "Elm"]

    def test_it_is_set_back_after_one_that_is_in_doubt(self, call, clinic, tenant):
        tenant.define(clinic.tool("move", "street", effect="idempotent", execution={"retry": "never"}))
        call.miss("move", street="Elm")
        clinic.fail_once("move", 500)
        call.ask("move", street="Oak")
        call.ask("move", street="Elm")
        assert self.streets(clinic) == ["Elm", "Oak", "Elm"]

    def test_it_is_set_back_after_one_that_overtook_its_answer(self, call, clinic):
        finish_elm = clinic.keep_waiting(call, "move", id="a", street="Elm")
        call.interrupt("a")
        call.ask("move", street="Oak")
        finish_elm()
        call.ask("move", street="Elm")
        assert self.streets(clinic) == ["Elm", "Oak", "Elm"]

    def test_it_is_set_back_within_one_batch(self, call, clinic):
        call.batch(*[(id, "move", {"street": street}) for id, street in [("a", "Elm"), ("b", "Oak"), ("c", "Elm")]])
        assert self.streets(clinic)[-1] == "Elm"


def test_a_message_that_comes_again_leaves_the_variable_of_its_last_setter(tenant, endpoint, clinic, call):
    endpoint.answers["/enrol"] = {"id": "ann"}
    tenant.define(*clinic.tools(), clinic.tool("enrol", response_vars=setting(patient="id")))
    for _ in range(2):
        call.batch(("1", "find", {"name": "Bob"}), ("2", "enrol", {}))
    call.ask("note", text="for Ann")
    assert ([note["patient"] for note in clinic.got("note")], len(clinic.got("enrol"))) == (["ann"], 1)
