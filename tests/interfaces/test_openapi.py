"""/openapi.json: the committed copy is current, and the server keeps to it whatever it is sent."""

import json
import os

import pytest
import requests
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from rig import ROOT
from sample_tenant import SampleTenant
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import content_type_conformance, response_schema_conformance

COMMITTED = ROOT / "docs/openapi.json"
DESCRIPTION = json.loads(COMMITTED.read_text())
OPERATIONS = [(method.upper(), path) for path, methods in DESCRIPTION["paths"].items() for method in methods]
EXAMPLES = int(os.environ.get("MIDCALL_TEST_EXAMPLES", "8"))
CHECKS = [not_a_server_error, content_type_conformance, response_schema_conformance]


def test_the_committed_description_is_the_served_one(platform):
    served = platform.get("/openapi.json")
    if os.environ.get("MIDCALL_TEST_UPDATE"):
        COMMITTED.write_text(json.dumps(served, indent=1, ensure_ascii=False) + "\n")
    assert served == json.loads(COMMITTED.read_text()), "run this test with MIDCALL_TEST_UPDATE=1 to rewrite the file"
    schemathesis.openapi.from_dict(served).validate()


def pinned(value, url):
    """With every URL replaced, so that no generated address is ever stored, let alone dialled."""
    if isinstance(value, dict):
        return {key: url if "url" in str(key).lower() else pinned(field, url) for key, field in value.items()}
    if isinstance(value, list):
        return [pinned(item, url) for item in value]
    return b"{" if isinstance(value, bytes) else value


@pytest.fixture(scope="module")
def schema():
    return schemathesis.openapi.from_dict(DESCRIPTION)


@pytest.mark.parametrize(("method", "path"), OPERATIONS)
def test_generated_requests_get_described_answers_and_no_5xx(platform, endpoint, schema, method, path):
    sample, operation = SampleTenant(platform, endpoint), schema[path][method]
    is_operator_s = DESCRIPTION["paths"][path][method.lower()]["x-access"] == "operator"
    headers = {"Authorization": f"Bearer {(platform.operator if is_operator_s else sample.owner).key}"}
    if path.endswith("/events"):
        sample.owner.send("POST", f"/v1/calls/{sample.ids['calls']}/end")
    cases = st.one_of(operation.as_strategy(generation_mode=mode) for mode in schemathesis.GenerationMode)
    quick = {"derandomize": True, "database": None, "deadline": None, "phases": [Phase.generate]}

    @settings(max_examples=EXAMPLES, suppress_health_check=list(HealthCheck), **quick)
    @given(cases)
    def check(case):
        case.body = pinned(case.body, endpoint.url)
        case.call_and_validate(platform.url, session, headers, CHECKS)
        if case.path_parameters:
            case.path_parameters = dict.fromkeys(case.path_parameters, sample.ids[path.split("/")[2]])
            case.call_and_validate(platform.url, session, headers, CHECKS)

    with requests.Session() as session:
        session.trust_env = False
        check()
