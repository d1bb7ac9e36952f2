"""The README's example works, and every link between the pages leads somewhere."""

import json
import re
import subprocess

import pytest
from manual import example, run_example
from rig import ROOT

PAGES = subprocess.check_output(["git", "ls-files", "*.md"], cwd=ROOT, text=True).split()


def test_the_readme_books_a_slot(serve, endpoint, tmp_path):
    file = tmp_path / "readme.yaml"
    file.write_text(example("../README.md", "yaml").replace("https://clinic.example", endpoint.url))
    server = serve(file, env={"CLINIC_SECRET": "a-secret-for-the-readme"})
    endpoint.answers["/slots"] = {"slots": ["2027-03-02T15:00:00Z"]}
    printed = run_example("../README.md", "sh", {"MIDCALL_URL": server.url, "MIDCALL_API_KEY": server.key}, index=1)
    assert json.loads(printed.splitlines()[-1])["status"] == "ok"
    assert [request.json()["args"] for request in endpoint.to("/appointments")] == [{"start": "2027-03-02T15:00:00Z"}]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_somewhere(name):
    page = ROOT / name
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
