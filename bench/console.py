"""How long the console's pages take in Chromium over a million-row log, beside a small log in the same run.

    MIDCALL_BIN=target/release/midcall PYTHONPATH=tests/support python bench/console.py

The calls and the small log are made through the API. SQL then copies its rows, and adds statistics, over 48 hours.
A time runs from the change of address until the page has its content, so it includes every request and the scripts.
Exits with status 1 if a median over the large log is 100 ms or more.
"""

import json
import shutil
import sqlite3
import statistics
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from playwright.sync_api import sync_playwright
from rig import Endpoint, Server

ROWS, CALLS, TOOLS, ROUNDS = 1_000_000, 2000, 20, 15
HOURS, SLOTS_AN_HOUR, BUCKETS = 48, 12, 12
ID_STEP = (HOURS * 3_600_000 << 22) // ROWS  # An id holds its time in milliseconds, above 22 other bits.
PAGES = {
    "calls": "tbody tr",
    "calls?phone=1999": "tbody tr",
    f"calls/call-{CALLS - 1}": ".entry",
    "log": "tbody tr",
    "log?name=tool_3": "tbody tr",
    "log?name=tool_3&status=error": "tbody tr, .empty",
    "log?name=nonesuch": ".empty",
    "unknown": ":not([hidden]) > .empty",
    "tools": "tbody tr",
    "tools?hours=48": "tbody tr",
    "tools/tool_3": ".chart",
}
TIME_PAGE = """async ([address, content]) => {
  const go = (address, selector) => new Promise((arrived) => {
    new MutationObserver((_, observer) => {
      if (document.querySelector(selector)) arrived(observer.disconnect());
    }).observe(document.body, { attributes: true, childList: true, subtree: true });
    location.hash = `#/${address}`;
  });
  await go("nowhere", ".empty");
  await new Promise((idle) => setTimeout(idle, 100));
  const started = performance.now();
  await go(address, content);
  return performance.now() - started;
}"""


def make_calls(server: Server) -> None:
    for number in range(CALLS):
        call = server.start_call(id=f"call-{number}", from_number=f"+1555{number:07}")
        for turn in range(5 if number >= CALLS - 25 else 0):
            server.invoke(call, f"tool_{(number + turn) % TOOLS}", {"date": "2030-01-31"})
    server.get("/v1/invocations")


def enlarge(database: Path) -> None:
    """One row in 50 is an error. The newest calls, which the first page shows, keep their five invocations."""
    counting = "WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i + 1 < :count)"
    with closing(sqlite3.connect(database)) as store, store:
        store.execute("CREATE TEMP TABLE old AS SELECT key FROM midcall_calls ORDER BY key LIMIT ?", [CALLS - 25])
        store.execute("CREATE TEMP TABLE model AS SELECT * FROM midcall_invocations ORDER BY id LIMIT 1")
        store.execute(
            f"""{counting} INSERT INTO midcall_invocations
                (id, tenant, call, name, status, detail, arguments, request, output)
            SELECT id - (:count - i) * :step, tenant, (SELECT key FROM old WHERE rowid = 1 + i * :calls / :count),
                'tool_' || (i % :tools), iif(i / :tools % 50, 'ok', 'error'), detail, arguments, request, output
            FROM n, model""",
            {"count": ROWS, "step": ID_STEP, "calls": CALLS - 25, "tools": TOOLS},
        )
        store.execute(
            f"""{counting} INSERT OR IGNORE INTO midcall_stats
            SELECT tenant, :now - i / :tools / :buckets, 'tool_' || (i % :tools), 60 + i / :tools % :buckets,
                1 + abs(random() % 13), random() % 7 = 0
            FROM n, model""",
            {
                "count": HOURS * SLOTS_AN_HOUR * TOOLS * BUCKETS,
                "now": int(time.time() / 3600 * SLOTS_AN_HOUR),
                "tools": TOOLS,
                "buckets": BUCKETS,
            },
        )


def time_pages(server: Server) -> dict[str, float]:
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto(f"{server.url}/console")
        page.get_by_label("API key").fill(server.key)
        page.keyboard.press("Enter")
        page.wait_for_selector("tbody tr")
        return {
            address: statistics.median(page.evaluate(TIME_PAGE, [address, content]) for _ in range(ROUNDS))
            for address, content in PAGES.items()
        }


def main() -> int:
    with tempfile.TemporaryDirectory() as folder, Endpoint() as endpoint:
        tools, database = Path(folder, "tools.json"), Path(folder, "midcall.db")
        tool = {"url": endpoint.url, "effect": "read", "parameters": {"type": "object"}}
        tools.write_text(json.dumps([{"name": f"tool_{number}", **tool} for number in range(TOOLS)]))
        with closing(Server(tools, database)) as server:
            make_calls(server)
            small = time_pages(server)
            server.kill()
            enlarge(database)
            server.restart()
            large = time_pages(server)
    print(f"{'page':32}{'small log':>12}{'large log':>12}{'ratio':>8}")
    for address in PAGES:
        print(f"{address:32}{small[address]:9.1f} ms{large[address]:9.1f} ms{large[address] / small[address]:8.1f}")
    return int(max(large.values()) >= 100)


if __name__ == "__main__":
    sys.exit(main())
