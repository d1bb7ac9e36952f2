"""What the console's tests share."""

import os
import shutil

from playwright.sync_api import expect
from rig import TIMEOUT

expect.set_options(timeout=TIMEOUT * 1000)


def installed(variable, *names):
    found = os.environ.get(variable) or next(filter(None, map(shutil.which, names)), None)
    assert found, f"install {names[0]}, or name it in {variable}"
    return found


def tool(endpoint, name, effect="read", properties=None, **fields):
    """A definition whose request is the bare arguments, to the path of its name."""
    parameters = {"type": "object", "properties": properties or {"slot": {"type": "string"}}}
    plain = {"url": f"{endpoint.url}/{name}", "profile": "plain", "effect": effect, "parameters": parameters}
    return {"name": name, **plain, **fields}


def sign_in(page, client, address="calls", key=None):
    page.goto(f"{client.url}/console#/{address}")
    enter_key(page, key or client.key)


def enter_key(page, key):
    page.get_by_label("API key").fill(key)
    page.keyboard.press("Enter")


def visit(page, address):
    """Follows a link within the console."""
    expect(page.get_by_role("navigation", name="Sections")).to_be_visible()
    page.evaluate("(address) => void (location.hash = `#/${address}`)", address)


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def pane(within, title):
    return within.locator(f".pane:has(> h3:has-text('{title}'))")


def card(page, invocation):
    """An invocation's card in a timeline, opened."""
    found = page.locator(f"details[data-id='{invocation['id']}']")
    found.evaluate("(details) => (details.open = true)")
    return found


def sent(endpoint, name):
    return [request.json() for request in endpoint.to(f"/{name}")]
