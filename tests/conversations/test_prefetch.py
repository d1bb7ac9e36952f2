"""`prefetch`: the likely next read is ready, and is never given once it may be out of date."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from diary import ANN, NINE, Diary, logged, output, sent, verdict
from rig import wait_until

FIRST = {"id": 1}


@pytest.fixture
def define(tenant, endpoint):
    """Defines `orders`, which fetches the first two ahead, and `order`, with these fields."""
    diary = Diary(endpoint)
    endpoint.answers |= {"/orders": {"ids": [1, 2, 3]}, "/order": lambda request: request.json()}

    def define(**order):
        ahead = {"tool": "order", "argument": "id", "each": "$.ids[*]", "max": 2}
        reads = [diary.tool("orders", effect="read", prefetch=[ahead]), diary.tool("order", effect="read", **order)]
        tenant.define(*reads, *diary.tools(), diary.tool("refund", guard={"after": ["order"]}))

    return define


def list_orders(tenant):
    """Gives a new call, once its first two orders have been fetched."""
    call = tenant.start_call(vars=ANN)
    tenant.invoke(call, "orders")
    wait_until(lambda: len(logged(tenant, call, "order")) == 2)
    return call


def fetched(endpoint):
    return sorted(request.json()["id"] for request in endpoint.to("/order"))


def test_the_first_few_are_ready_and_the_rest_are_sent(tenant, endpoint, define):
    define()
    call = list_orders(tenant)
    ready, other = tenant.invoke(call, "order", FIRST), tenant.invoke(call, "order", {"id": 3})
    assert (output(ready), ready["prefetched"]) == (FIRST, True)
    assert not other.get("prefetched")
    assert fetched(endpoint) == [1, 2, 3]


def test_the_model_joins_a_read_that_is_still_out(tenant, endpoint, define):
    # Setting a variable puts the model's read in the log while it waits.
    define(response_vars=[{"name": "state", "json_path": "state"}])
    call, release = tenant.start_call(), endpoint.hold("/order", {"state": "sent"})
    tenant.invoke(call, "orders")
    sent(endpoint, "/order", 2)
    with ThreadPoolExecutor() as pool:
        joining = pool.submit(tenant.invoke, call, "order", FIRST)
        wait_until(lambda: logged(tenant, call, "order"))
        release.set()
    assert joining.result()["vars"] == {"state": "sent"}
    assert fetched(endpoint) == [1, 2]


def test_it_sets_no_variable_and_counts_for_no_guard_until_the_model_asks(tenant, define):
    define(response_vars=[{"name": "order", "json_path": "id"}], guard={"at_most": 1})
    call = list_orders(tenant)
    assert tenant.get(f"/v1/calls/{call}")["vars"] == ANN
    assert verdict(tenant.invoke(call, "refund")) == "not_allowed"

    assert tenant.invoke(call, "order", FIRST)["prefetched"]
    assert tenant.get(f"/v1/calls/{call}")["vars"] == {**ANN, "order": 1}
    assert verdict(tenant.invoke(call, "refund")) == "ok"
    assert verdict(tenant.invoke(call, "order", {"id": 2})) == "not_allowed"


def test_only_what_the_guard_allows_is_fetched(tenant, endpoint, define):
    define(guard={"rules": [{"check": "args.id != 1", "message": "That one is private."}]})
    call = tenant.start_call()
    tenant.invoke(call, "orders")
    assert tenant.invoke(call, "order", {"id": 2})["prefetched"]
    assert verdict(tenant.invoke(call, "order", FIRST)) == "not_allowed"
    assert fetched(endpoint) == [2]


def test_an_action_discards_it(tenant, endpoint, define):
    define()
    call = list_orders(tenant)
    tenant.invoke(call, "book", NINE)
    endpoint.answers["/order"] = {"changed": True}
    assert output(tenant.invoke(call, "order", FIRST)) == {"changed": True}


def test_it_is_not_given_once_a_variable_in_its_request_has_changed(tenant, define):
    define(parameters={"type": "object", "properties": {"id": {}, "patient": {"const": "{{patient}}"}}})
    call = list_orders(tenant)
    tenant.send("PATCH", f"/v1/calls/{call}", {"vars": {"patient": "bob"}})
    assert output(tenant.invoke(call, "order", FIRST))["patient"] == "bob"


def test_another_call_does_not_get_it(tenant, endpoint, define):
    define()
    list_orders(tenant)
    tenant.use("order", FIRST, vars=ANN)
    assert fetched(endpoint) == [1, 1, 2]


def test_one_that_failed_is_sent_again(tenant, endpoint, define):
    define()
    endpoint.answers["/order"] = (404, {})
    call = list_orders(tenant)
    endpoint.answers["/order"] = {"found": True}
    assert output(tenant.invoke(call, "order", FIRST)) == {"found": True}


def test_it_leaves_a_place_for_the_models_own_request(platform, tenant, endpoint, define):
    define()
    platform.operator.send("PATCH", f"/v1/tenants/{tenant.id}", {"limits": {"in_flight": 3}})
    release, calls = endpoint.hold("/order", {}), [tenant.start_call(), tenant.start_call()]
    for call in calls:
        tenant.invoke(call, "orders")
    with ThreadPoolExecutor() as pool:
        booking = endpoint.hold("/book", {})
        first = pool.submit(tenant.invoke, calls[0], "book", NINE)
        sent(endpoint, "/book")
        second = tenant.invoke(calls[1], "list")
        booking.set()
    release.set()
    assert [verdict(first.result()), verdict(second)] == ["ok", "ok"]


def test_it_is_not_given_once_a_variable_in_its_envelope_has_changed(tenant, define):
    define(profile="audact")
    call = list_orders(tenant)
    tenant.send("PATCH", f"/v1/calls/{call}", {"vars": {"patient": "bob"}})
    assert output(tenant.invoke(call, "order", FIRST))["call"]["vars"] == {"patient": "bob"}
