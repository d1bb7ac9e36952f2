"""The main path in Firefox. Playwright drives only its own build of that, so this uses Mozilla's driver."""

import socket

import pytest
from browsing import installed, tool
from marionette_driver import By, Keys
from marionette_driver.marionette import Marionette
from rig import TIMEOUT


@pytest.fixture
def firefox(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    program = installed("FIREFOX", "firefox-esr", "firefox")
    driver = Marionette(bin=program, headless=True, port=port, workspace=str(tmp_path), gecko_log=str(tmp_path / "log"))
    driver.start_session({"timeouts": {"implicit": TIMEOUT * 1000}})
    yield driver
    driver.cleanup()


def test_a_call_is_found_its_write_settled_and_its_request_made_again(firefox, tenant, endpoint):
    def find(path):
        return firefox.find_element(By.XPATH, path)

    def press(label):
        find(f"//*[self::a or self::button][normalize-space() = '{label}']").click()

    tenant.define(tool(endpoint, "book", "write", {"note": {"type": "string"}, "party": {"type": "integer"}}))
    endpoint.answers["/book"] = (500, {})
    booking = tenant.use("book", {"note": "two\nlines", "party": 12345678901234567891}, from_number="+14155550123")
    tenant.start_call(from_number="+14155550999")

    firefox.navigate(f"{tenant.url}/console")
    find("//input[@type = 'password']").send_keys(tenant.key + Keys.ENTER)
    find("//input[@name = 'phone']").send_keys("0123")
    find("//tbody[count(tr) = 1]//a[. = '+14155550123']").click()
    press("It took effect")
    press("Settle as ok")
    find("//summary[contains(., 'settled by a person')]")
    assert tenant.get(f"/v1/invocations/{booking['id']}")["status"] == "ok"

    del endpoint.answers["/book"]
    press("Try with these arguments")
    find("//label[. = 'party']")
    press("Send")
    press("Run it")
    find("//summary/*[. = 'ok']")
    first, again = endpoint.to("/book")
    assert again.body == first.body
