"""What one tool hides stays hidden when another tool uses it."""

import json

import pytest

CARD = "4000056655665556"


def takes(*names, **more):
    return {"type": "object", "properties": {name: {"type": "string"} for name in names} | more}


def step(tool, **arguments):
    return {"steps": [{"tool": tool, "arguments": arguments}]}


@pytest.mark.parametrize(
    "user",
    [
        step("pay", card="{{dtmf}}"),
        step("pay", wallet={"card": "{{dtmf}}", "kind": "{{shop}}"}),
        step("pay_with", digits="{{dtmf}}"),
        step("pay", card="{keyed}") | {"parameters": takes(keyed={"const": "{{dtmf}}"})},
        {"reconcile": {"tool": "pay", "arguments": {"card": "{{dtmf}}"}, "found": "body.payments"}},
    ],
)
def test_a_variable_bound_for_a_sensitive_argument_is_masked_before_it_is_used(tenant, endpoint, user):
    parameters = takes("card", wallet={"type": "object"})
    tenant.define(
        {"name": "pay", "url": endpoint.url, "effect": "read", "parameters": parameters, "sensitive": ["card"]},
        {"name": "pay_with", "parameters": takes("digits"), **step("pay", card="{digits}")},
        {"name": "checkout", **user, **({} if "steps" in user else {"url": endpoint.url})},
        {"name": "other", "url": endpoint.url},
    )
    call = tenant.start_call(vars={"dtmf": CARD, "shop": "Leeds"})
    tenant.invoke(call, "other")
    assert tenant.get(f"/v1/calls/{call}")["vars"] == {"dtmf": "***", "shop": "Leeds"}
    assert CARD not in json.dumps([tenant.get("/v1/calls"), tenant.get("/v1/invocations", call_id=call)])


@pytest.mark.parametrize(
    ("response", "shown"),
    [({"select": ["$.all[*].id"]}, {}), ({"hide": ["$.all[*].staff"]}, {}), ({}, {"staff": "Dr Hidden"})],
)
def test_a_token_gets_no_variable_that_a_reconcile_look_up_drops(tenant, endpoint, response, shown):
    endpoint.answers["/book"] = (500, {})
    endpoint.answers["/list"] = {"all": [{"id": "A1", "staff": "Dr Hidden"}]}
    book = {"name": "book", "url": f"{endpoint.url}/book", "reconcile": {"tool": "list", "found": "body.all"}}
    tenant.define(
        {"name": "list", "url": f"{endpoint.url}/list", "effect": "read", "response": response},
        {**book, "response_vars": [{"name": "staff", "json_path": "staff"}]},
    )
    call = tenant.send("POST", "/v1/calls", {})
    headers = {"Authorization": f"Bearer {call['token']}"}
    result = tenant.http.post(f"/v1/calls/{call['id']}/invoke", json={"name": "book"}, headers=headers).json()
    assert (result["status"], result["vars"]) == ("ok", shown)
    assert ("Dr Hidden" in json.dumps(result)) == bool(shown)
