"""docs/production.md says what the program does."""

import re
import subprocess

from rig import BINARY, ROOT, environment, midcall
from stores import empty_database

PAGE = (ROOT / "docs/production.md").read_text()


def test_it_lists_every_flag_and_metric(platform):
    flags = set(re.findall(r"^ +(--[\w-]+)", midcall("serve", "--help").stdout, re.M))
    rows = re.findall(r"^\| (`--.*?) \|", PAGE, re.M)
    assert set(re.findall(r"--[\w-]+", " ".join(rows))) == flags

    platform.new_tenant().use("any")
    served = set(re.findall(r"^# TYPE (\w+)", platform.operator.http.get("/metrics").text, re.M))
    assert served <= {name.removesuffix("_total") for name in re.findall(r"`(midcall_\w+)`", PAGE)}
    assert "midcall_invocations" in served


def test_its_examples_make_a_tenant_and_restore_a_backup(serve, tmp_path):
    server = serve()
    with empty_database(tmp_path) as empty:
        env = {"MIDCALL_URL": server.url, "MIDCALL_DATABASE": str(server.database), "EMPTY_DATABASE": str(empty)}
        env = environment({**server.env, **env, "NO_PROXY": "*"})
        script = "".join(re.findall(r"^```sh\n(.*?)^```", PAGE, re.S | re.M))
        script = f'midcall() {{ "{BINARY}" "$@"; }}\n{script}'
        subprocess.run(["sh", "-ec", script], env=env, cwd=tmp_path, check=True)
        bakery = serve(database=empty).operator.get("/v1/tenants")["data"][0]
    assert (bakery["name"], bakery["limits"]["per_second"]) == ("Bakery", 50)
