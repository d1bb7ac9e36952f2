"""Which bookings a cancellation frees, and what the model is told where that cannot be known."""

import pytest
from conversation import BRIEF, TEXT, call_fixture, clinic_fixture, ending, output

__all__ = ["call_fixture", "clinic_fixture"]

MAYBE_DONE = ("error", "maybe_done")
BY_NUMBER = {"undone_by": [{"tool": "cancel", "by": ["number"]}]}


def taking(**properties):
    return {"parameters": {"type": "object", "properties": properties}}


def book_both(call):
    """Monday is booking 17, and Tuesday 18."""
    return [call.ask("book", slot=slot) for slot in ["Monday", "Tuesday"]]


@pytest.mark.parametrize(
    ("changes", "arguments"),
    [
        pytest.param({}, {"number": "18"}, id="a number in its result"),
        pytest.param(
            {"book": {"response": {"hide": ["booking.number"]}, "response_vars": []}},
            {"number": "18"},
            id="a number that is hidden from the model",
        ),
        pytest.param({"cancel": taking(number={**TEXT, "const": "{{booking}}"})}, {}, id="a variable"),
        pytest.param({"book": BY_NUMBER}, {"number": "18", "reason": "ill"}, id="only what by counts"),
    ],
)
def test_a_cancellation_frees_the_booking_that_it_names(call, clinic, tenant, changes, arguments):
    tenant.define(*clinic.tools(**changes))
    book_both(call)
    call.ask("cancel", **arguments)
    monday, tuesday = book_both(call)
    assert (monday["replayed"], tuesday["replayed"]) == (True, False)
    assert clinic.diary == {17: "Monday", 19: "Tuesday"}


def test_a_cancellation_can_name_a_booking_by_its_argument(call, clinic, tenant):
    tenant.define(*clinic.tools(cancel=taking(slot=TEXT)))
    book_both(call)
    call.ask("cancel", slot="Monday")
    book_both(call)
    assert [sent["slot"] for sent in clinic.got("book")] == ["Monday", "Tuesday", "Monday"]


def test_a_refused_cancellation_frees_nothing(call, clinic):
    call.ask("book", slot="Monday")
    clinic.fail_once("cancel", 409)
    call.ask("cancel", number="17")
    assert output(call.ask("book", slot="Monday"))["already_done"]
    assert clinic.slots() == ["Monday"]


def test_with_by_a_cancellation_of_something_else_leaves_no_doubt(call, clinic, tenant):
    tenant.define(*clinic.tools(book=BY_NUMBER))
    call.ask("book", slot="Monday")
    call.ask("cancel", number="1")
    assert output(call.ask("book", slot="Monday"))["already_done"]
    call.ask("cancel", reason="ill")
    assert ending(call.ask("book", slot="Monday")) == MAYBE_DONE


@pytest.mark.parametrize(
    "arguments", [{"number": "1"}, {"number": "17", "reason": "ill"}, {}], ids=["part of one", "none", "both"]
)
def test_a_cancellation_that_fits_no_one_booking_is_put_to_the_model(call, clinic, arguments):
    book_both(call)
    call.ask("cancel", **arguments)
    warning = call.ask("book", slot="Tuesday")
    assert ending(warning) == MAYBE_DONE
    assert output(warning)["result"] == {"booking": {"number": 18}}
    assert output(warning)["undo"] == {"name": "cancel", "arguments": arguments}
    assert len(clinic.got("book")) == 2


class TestAfterMaybeDone:
    @pytest.fixture(autouse=True)
    def _unclear(self, call):
        call.ask("book", slot="Monday")
        call.ask("cancel", number="17", reason="ill")

    def test_asking_again_books_once(self, call, clinic):
        endings = [ending(call.ask("book", slot="Monday")) for _ in range(3)]
        assert endings == [MAYBE_DONE, ("ok", None), ("ok", None)]
        assert clinic.diary == {18: "Monday"}

    def test_a_retry_is_not_asking_again(self, call, clinic):
        for turn in [1, 1, 2]:
            call.patch(turn=turn)
            assert ending(call.ask("book", id="a", slot="Monday")) == MAYBE_DONE
        assert clinic.diary == {}

    def test_a_warning_that_was_not_seen_is_given_again(self, call, clinic):
        call.miss("book", slot="Monday")
        assert ending(call.ask("book", slot="Monday")) == MAYBE_DONE
        assert clinic.diary == {}

    def test_a_twin_in_the_same_message_has_not_seen_it(self, call, clinic):
        duplicates = call.batch(("a", "book", {"slot": "Monday"}), ("b", "book", {"slot": "Monday"}))
        assert [duplicate["error"]["code"] for duplicate in duplicates] == ["maybe_done"] * 2
        assert clinic.diary == {}


@pytest.mark.parametrize(
    ("answer", "status", "diary"), [(None, "ok", {18: "Monday"}), ((409, {}), "error", {17: "Monday"})]
)
def test_a_cancellations_late_answer_clears_up_the_doubt(call, clinic, tenant, answer, status, diary):
    tenant.define(*clinic.tools(cancel=BRIEF))
    call.ask("book", slot="Monday")
    delay = clinic.delay("cancel", answer)
    cancelling = call.ask("cancel", number="17")
    assert ending(call.ask("book", slot="Monday")) == MAYBE_DONE
    delay.release()
    call.wait_for_status(cancelling, status)
    assert call.ask("book", slot="Monday")["status"] == "ok"
    assert clinic.diary == diary


def test_an_unknown_booking_stays_unknown_after_an_unclear_cancellation(call, clinic):
    clinic.fail_once("book", 500)
    call.ask("book", slot="Monday")
    call.ask("cancel", number="5")
    assert [call.ask("book", slot="Monday")["status"] for _ in range(2)] == ["unknown"] * 2
    assert len(clinic.got("book")) == 1


def test_the_number_that_a_person_settles_with_can_be_cancelled(call, clinic):
    clinic.fail_once("book", 500)
    call.settle(call.ask("book", slot="Monday"), "ok", output={"number": 5})
    call.ask("cancel", number="5")
    assert output(call.ask("book", slot="Monday")) == {"booking": {"number": 17}}


def test_a_repeat_that_waited_for_a_late_answer_is_not_told_that_a_cancelled_booking_stands(call, clinic, tenant):
    tenant.define(*clinic.tools(book=BRIEF))
    delay = clinic.delay("book")
    call.ask("book", slot="Monday")
    delay.wait_for_request()
    call.ask("cancel", number="17")
    tenant.define(*clinic.tools())
    repeat = call.begin("book", slot="Monday")
    call.wait_for_entries(3)
    delay.release()
    assert ending(repeat.result()) == MAYBE_DONE
    assert clinic.diary == {}


def test_a_missed_cancellation_is_not_sent_twice_because_of_another_booking(call, clinic):
    call.ask("book", slot="Monday")
    call.miss("cancel", number="17")
    call.ask("book", slot="Tuesday")
    assert output(call.ask("cancel", number="17"))["already_done"]
    assert len(clinic.got("cancel")) == 1


class TestCancellingTheSameSlotAgain:
    """The slot has been booked again in between, so the second cancellation is no repeat of the first."""

    @pytest.fixture(autouse=True)
    def _booked(self, call, clinic, tenant):
        tenant.define(*clinic.tools(cancel=taking(slot=TEXT)))
        call.ask("book", slot="Monday")

    def test_is_sent_although_the_first_was_not_seen(self, call, clinic):
        call.miss("cancel", slot="Monday")
        call.ask("book", slot="Monday")
        call.ask("cancel", slot="Monday")
        assert len(clinic.got("cancel")) == 2

    def test_does_not_carry_the_key_of_a_first_that_is_in_doubt(self, call, clinic):
        clinic.fail_once("cancel", 500)
        call.ask("cancel", turn=1, slot="Monday")
        assert [ending(call.ask("book", slot="Monday")) for _ in range(2)] == [MAYBE_DONE, ("ok", None)]
        call.ask("cancel", turn=2, slot="Monday")
        assert len({sent.headers["Idempotency-Key"] for sent in clinic.endpoint.to("/cancel")}) == 2


def test_an_undo_that_is_a_once_is_not_called_done_while_a_newer_booking_stands(call, clinic, tenant):
    tenant.define(*clinic.tools(cancel=taking(slot=TEXT) | {"effect": "once", "identity": ["slot"], "undone_by": []}))
    for tool in ["book", "cancel", "book"]:
        assert call.ask(tool, slot="Monday")["replayed"] is False
    assert ending(call.ask("cancel", slot="Monday")) == MAYBE_DONE
    assert call.ask("cancel", slot="Monday")["replayed"] is False
    assert "already_done" in call.ask("cancel", slot="Monday")["output"]


@pytest.mark.parametrize("changes", [{}, BY_NUMBER], ids=["all values", "by"])
def test_a_number_that_a_booking_holds_by_chance_does_not_free_it(call, clinic, tenant, endpoint, changes):
    tenant.define(*clinic.tools(book=changes))
    book = endpoint.answers["/book"]
    endpoint.answers["/book"] = lambda request: {**book(request)["booking"], "party": 4}
    call.ask("book", slot="Monday")
    call.ask("cancel", number="4")
    assert ending(call.ask("book", slot="Monday")) == MAYBE_DONE
    assert clinic.slots() == ["Monday"]


def test_another_records_field_of_the_same_name_casts_no_doubt(call, clinic, tenant, endpoint):
    tenant.define(*clinic.tools(book=BY_NUMBER))
    book = endpoint.answers["/book"]
    endpoint.answers["/book"] = lambda request: {"ref": book(request)["booking"]["number"], "room": {"number": 3}}
    call.ask("book", slot="Monday")
    call.ask("cancel", number="17")
    call.ask("book", slot="Monday")
    assert clinic.diary == {18: "Monday"}
