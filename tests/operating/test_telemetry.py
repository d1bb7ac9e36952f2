"""Metrics, logs and traces, read by the libraries that operators read them with."""

import json

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from prometheus_client.openmetrics.parser import text_string_to_metric_families
from rig import wait_until

TRACE, PARENT = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
STATE = "vendor=a1,other=b2"
TRACEPARENT = f"00-{TRACE}-{PARENT}-01"


def samples(server):
    families = text_string_to_metric_families(server.operator.http.get("/metrics").text)
    return {(sample.name, *sample.labels.values()): sample.value for family in families for sample in family.samples}


def invoke_traced(client, name, traceparent):
    path = f"/v1/calls/{client.start_call()}/invoke"
    return client.http.post(path, json={"name": name}, headers={"traceparent": traceparent, "tracestate": STATE}).json()


def test_metrics_count_endings_under_labels_that_no_tenant_can_choose(endpoint, serve):
    endpoint.answers["/events"] = (500, {})
    book = {"name": "book", "url": endpoint.url, "effect": "once", "identity": [], "undone_by": []}
    server = serve({"tools": [book], "webhooks": [{"url": f"{endpoint.url}/events", "tools": ["book"]}]})
    call = server.start_call()
    for name in ("book", "book", "made_up_1", "made_up_2"):
        server.invoke(call, name)
    server.http.get("/made_up_3")
    wait_until(lambda: samples(server).get(("midcall_notice_attempts_total", "false")))

    found = samples(server)
    assert {key[1:]: value for key, value in found.items() if key[0] == "midcall_invocations_total"} == {
        ("ok", "", "false"): 1,
        ("ok", "", "true"): 1,
        ("error", "unknown_tool", "false"): 2,
    }
    assert (found["midcall_attempts_total",], found["midcall_invocation_duration_seconds_count",]) == (1, 4)
    assert (found["midcall_api_errors_total", "not_found"], found["midcall_ready",]) == (1, 1)
    assert "made_up" not in str(found)


def test_json_logs_have_one_line_for_each_invocation(endpoint, serve):
    server = serve([{"name": "book", "url": endpoint.url}], "--log-format", "json", "--log-invocations")
    results = [server.use("book", id="c"), server.use('two\nlines "\x1b[2J')]
    server.stop()
    lines = [json.loads(line) for line in server.printed().splitlines()]
    booked, unknown = (line for line in lines if line["message"] == "invocation")
    expected = {"id": results[0]["id"], "call_id": "c", "tool": "book", "status": "ok", "http_status": 200}
    assert booked.items() >= expected.items()
    assert (unknown["tool"], unknown["code"]) == (results[1]["name"], "unknown_tool")


def test_a_model_s_text_cannot_forge_a_line_of_the_text_log(serve):
    server = serve(None, "--log-invocations")
    server.use("x\nERROR forged \x1b[2J")
    [line] = server.printed().splitlines()
    assert "\x1b" not in line


def test_a_span_stands_between_the_runtime_s_and_the_endpoint_s(endpoint, serve):
    endpoint.answers["/book"] = (500, {})
    server = serve([{"name": "book", "url": f"{endpoint.url}/book"}], "--otlp-endpoint", endpoint.url)
    result = invoke_traced(server, "book", TRACEPARENT)
    server.stop()

    [export] = endpoint.to("/v1/traces")
    [resource] = ExportTraceServiceRequest.FromString(export.body).resource_spans
    [span] = resource.scope_spans[0].spans
    assert (span.name, span.trace_id.hex(), span.parent_span_id.hex()) == ("execute_tool book", TRACE, PARENT)
    assert endpoint.to("/book")[0].headers["traceparent"] == f"00-{TRACE}-{span.span_id.hex()}-01"
    assert (endpoint.to("/book")[0].headers["tracestate"], span.trace_state) == (STATE, STATE)
    attributes = {pair.key: pair.value.string_value for pair in [*span.attributes, *resource.resource.attributes]}
    expected = {"service.name": "midcall", "gen_ai.tool.name": "book", "error.type": "http_error"}
    assert attributes.items() >= {**expected, "midcall.invocation.id": result["id"]}.items()


def test_opentelemetry_s_own_variables_are_followed(endpoint, serve):
    env = {
        "OTEL_EXPORTER_OTLP_ENDPOINT": f"{endpoint.url}/all",
        "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": f"{endpoint.url}/spans",
        "OTEL_RESOURCE_ATTRIBUTES": "service.name=front%20desk, region=eu%2Cwest",
    }
    server = serve(None, env=env)
    invoke_traced(server, "made_up", TRACEPARENT)
    server.stop()

    [export] = endpoint.requests
    [resource] = ExportTraceServiceRequest.FromString(export.body).resource_spans
    attributes = {pair.key: pair.value.string_value for pair in resource.resource.attributes}
    assert (export.path, attributes["service.name"], attributes["region"]) == ("/spans", "front desk", "eu,west")
    assert resource.scope_spans[0].spans[0].name == "execute_tool"


@pytest.mark.parametrize("env", [{"OTEL_SDK_DISABLED": "TRUE"}, {"OTEL_TRACES_EXPORTER": "none"}])
def test_tracing_can_be_switched_off(endpoint, serve, env):
    server = serve([{"name": "book", "url": endpoint.url}], "--otlp-endpoint", endpoint.url, env=env)
    invoke_traced(server, "book", TRACEPARENT)
    server.stop()
    assert [request.headers["traceparent"] for request in endpoint.requests] == [TRACEPARENT]


def test_without_a_collector_a_sound_traceparent_is_passed_on_as_it_came(tenant, endpoint):
    tenant.define({"name": "book", "url": endpoint.url})
    for header in (TRACEPARENT, "-" * 55, "anything else"):
        invoke_traced(tenant, "book", header)
    assert [request.headers["traceparent"] for request in endpoint.requests] == [TRACEPARENT, None, None]
    assert [request.headers["tracestate"] for request in endpoint.requests] == [STATE, None, None]
