"""Once a call has met a sensitive value or a token, no other tool's entry, event or stored byte shows it."""

import json
import re
import secrets

import pytest
from conversation import BRIEF, Conversation, call_fixture, clinic_fixture, ending, news, output, setting
from rig import wait_until
from stores import stored_bytes

__all__ = ["call_fixture", "clinic_fixture"]


@pytest.fixture
def card():
    """Each test has its own, since they share a database."""
    return " ".join(str(1000 + secrets.randbelow(9000)) for _ in range(4))


@pytest.fixture
def define(call, clinic, tenant):
    """Adds tools that take a card, echo a text, and fetch and use a token. Each result is sent as an event."""

    def define(**changes):
        tenant.define(
            *clinic.tools(**changes),
            clinic.tool("pay", "card", "cvc", sensitive=["card", "cvc"]),
            clinic.tool("echo", "text", effect="read", response_vars=setting(last="text")),
            clinic.tool("sign_in", effect="read", response_vars=setting(token="token")),
            clinic.tool("account", effect="read", auth={"type": "bearer", "token": "{{token}}"}),
        )

    clinic.endpoint.answers["/echo"] = clinic.endpoint.answers["/pay"] = lambda request: request.json()
    clinic.endpoint.answers["/account"] = lambda request: {"signed_in_as": request.headers["Authorization"]}
    tenant.send("POST", "/v1/webhooks", {"url": f"{clinic.endpoint.url}/events"})
    define()
    return define


@pytest.fixture
def places_showing(define, call, clinic, tenant, platform):
    """Names the places where a value can be read, however it is spaced."""

    def places_showing(value):
        log = call.log()
        wait_until(lambda: not tenant.get("/v1/deliveries", status="pending")["data"])
        places = {
            "the log": json.dumps(log),
            "the call": json.dumps([tenant.get(call.path), tenant.get("/v1/calls")]),
            "events": json.dumps(clinic.got("events")),
            "the store": stored_bytes(platform.database).decode("latin-1"),
            "standard error": platform.printed(),
        }
        pattern = re.compile("[ -]?".join(value.split()), re.IGNORECASE)
        return [place for place, text in places.items() if pattern.search(text)]

    return places_showing


def test_a_card_is_masked_in_other_tools_however_it_is_written(call, clinic, card, places_showing):
    call.ask("pay", card=card)
    spellings = [card.replace(" ", "-"), card.replace(" ", ""), json.dumps({"card": card})]
    for text in spellings:
        assert output(call.ask("echo", text=text)) == {"text": text}
    call.patch(metadata={"card": card, card: "on file"})
    assert [sent["text"] for sent in clinic.got("echo")] == spellings
    assert places_showing(card) == []


def test_the_search_for_a_card_finds_one_that_nothing_marks(call, card, places_showing):
    call.ask("echo", text=card)
    assert places_showing(card) == ["the log", "the call", "events", "the store"]


def test_a_card_is_masked_in_the_whole_message_that_pays_with_it(call, card, places_showing):
    call.batch(("a", "text", {"text": card}), ("b", "pay", {"card": card}))
    assert places_showing(card) == []


def test_a_card_is_masked_after_a_payment_that_was_refused(call, card, places_showing):
    assert ending(call.ask("pay", card=card, postcode="AB1")) == ("error", "invalid_arguments")
    call.ask("text", text=card)
    assert places_showing(card) == []


def test_a_card_is_masked_in_a_refusal_that_quotes_it(call, card, places_showing):
    call.ask("pay", card=card)
    assert ending(call.ask("text", **{card: "yes"})) == ("error", "invalid_arguments")
    assert places_showing(card) == []


def test_a_card_is_masked_in_answers_that_were_on_their_way(call, clinic, card, define, places_showing):
    define(text=BRIEF)
    delays = [clinic.delay(tool, {"card_on_file": card}) for tool in ["hours", "text"]]
    read, late = call.begin("hours"), call.ask("text", text="hello")
    delays[0].wait_for_request()
    call.ask("pay", card=card)
    for delay in delays:
        delay.release()
    assert output(read.result()) == {"card_on_file": card}
    call.wait_for_status(late, "ok")
    assert places_showing(card) == []


def test_a_card_is_masked_in_failures_and_in_what_a_person_settles_with(call, clinic, card, places_showing):
    call.ask("pay", card=card)
    clinic.endpoint.answers["/text"] = (500, {"error": f"cannot text {card}"})
    call.settle(call.ask("text", text="hello"), "ok", output={"about": card})
    assert places_showing(card) == []


def test_the_model_alone_reads_a_card_in_what_is_retold(call, card, define, places_showing):
    define(book={"sensitive": ["name"]})
    arguments = {"slot": "Monday", "name": card}
    call.miss("book", **arguments)
    assert news(call.ask("hours")) == [("book", arguments, "ok")]
    assert output(call.ask("book", slot="Monday"))["arguments"] == arguments
    call.ask("cancel", reason=card)
    assert output(call.ask("book", slot="Monday"))["undo"]["arguments"] == {"reason": card}
    assert [event["arguments"] for _, event in call.stream()] == [arguments]
    assert places_showing(card) == []


def test_an_entry_from_before_the_payment_is_masked_where_it_is_retold(call, card, define):
    call.ask("book", slot="Monday", name=card)
    call.ask("pay", card=card)
    call.ask("book", slot="Monday")
    assert output(call.log()[-1])["arguments"] == {"slot": "Monday", "name": "***"}


def test_a_short_value_is_masked_only_as_a_whole_word(call, define):
    call.ask("pay", cvc="500")
    call.ask("text", text="code 500, total 12500")
    assert call.log()[-1]["arguments"] == {"text": "code ***, total 12500"}


def test_render_says_a_card_only_until_the_call_ends(call, tenant, card, define):
    def rendered():
        return tenant.send("POST", f"{call.path}/render", {"text": "{{last}}"})["text"]

    call.ask("pay", card=card)
    call.ask("echo", text=card)
    assert rendered() == card
    call.end()
    assert rendered() == "***"


def test_defaults_can_mark_what_is_sensitive(call, tenant):
    tenant.send("PATCH", "/v1/settings", {"defaults": {"sensitive": ["name"]}})
    call.ask("find", name="Zebulon")
    call.ask("text", text="for ZEBULON")
    assert [entry["arguments"] for entry in call.log()] == [{"name": "***"}, {"text": "for ***"}]


def test_a_card_is_still_masked_after_a_crash(serve, clinic, card):
    server = serve([*clinic.tools(), clinic.tool("pay", "card", sensitive=["card"])])
    call = Conversation(server)
    call.ask("pay", card=card)
    server.restart()
    call.ask("text", text=card)
    assert call.log()[-1]["arguments"] == {"text": "***"}


class TestATokenInAVariable:
    @pytest.fixture
    def token(self, clinic):
        token = secrets.token_hex(12)
        clinic.endpoint.answers["/sign_in"] = {"token": token}
        return token

    def test_goes_only_where_a_credential_uses_it(self, call, clinic, token, define, places_showing):
        define(text={"profile": "audact", "description": "Uses {{token}}"})
        signed_in = call.ask("sign_in")
        call.ask("account")
        call.ask("text", text="hello")
        assert [sent.headers["Authorization"] for sent in clinic.endpoint.to("/account")] == [f"Bearer {token}"]
        assert clinic.got("text")[0]["call"]["vars"] == {}
        assert call.variables() == {"token": "***"}
        assert token not in json.dumps([signed_in, call.client.get(f"{call.path}/tools")])
        assert places_showing(token) == []

    def test_is_kept_from_the_model_when_an_endpoint_echoes_it(self, call, token, define):
        call.ask("sign_in")
        assert output(call.ask("account")) == {"signed_in_as": "Bearer ***"}

    def test_is_masked_although_a_newer_one_came_first(self, call, clinic, token, places_showing):
        older = secrets.token_hex(12)
        finish_sign_in = clinic.keep_waiting(call, "sign_in", {"token": older})
        account = call.begin("account")
        call.wait_for_entries(2)
        call.ask("sign_in")
        assert [finish_sign_in()["status"], account.result()["status"]] == ["ok", "ok"]
        assert clinic.endpoint.to("/account")[0].headers["Authorization"] == f"Bearer {older}"
        assert places_showing(older) == []
