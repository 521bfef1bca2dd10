"""Real servers are the final judge: each has its failures pinned in fixtures/targets/pinned.

After a change of cases, read each new failure against its RFC section, then run with VULN_CHECK_REPIN=1.
"""
import os

import pytest

import real_servers
from conftest import BINARY, RELEASE, ROOT, require_node_20

# Found independently of the probe.
TRUE_FINDINGS = {
    "nginx": ["H2-ROBUST-001/after-regular", "H2-ROBUST-002/idle-stream"],
    "h2o": ["H1-ROBUST-008", "HOST-001/repeated.conflicting", "SMUGGLE-003/long-first", "CHUNK-002/open.hex-prefix",
            "SMUGGLE-001"],
    "haproxy": ["H1-ROBUST-008", "HOST-001/repeated.identical"],
    "node": ["HOST-001/repeated.conflicting"],
    "gunicorn": ["H1-ROBUST-008", "HOST-001/repeated.conflicting", "SMUGGLE-002/not-final.chunked-identity",
                 "H1-ROBUST-004/bare-cr-echoed", "H1-ROBUST-005"],
}


def failures(rows):
    """One line for each failing row, with the lanes where it fails."""
    lanes = {}
    for row in rows:
        if row["verdict"] in ("FAIL", "TIMEOUT"):
            lanes.setdefault(f"{row['id']} {row['verdict']}", []).append(row["lane"])
    return [f"{key} {','.join(value)}" for key, value in sorted(lanes.items())]


@pytest.mark.parametrize("name", real_servers.SERVERS)
def test_the_pinned_failures_are_all_there_is_and_write_known_makes_them_green(name, judged):
    if name.startswith("node"):
        require_node_20()
    pinned = ROOT / f"fixtures/targets/pinned/{name}.txt"

    def probe(*options):
        # A fresh server each time, since one case leaves a gunicorn worker spinning.
        with real_servers.start(name, RELEASE) as target:
            return judged(*target.unobserved, "--run-timeout", "280", *options, binary=RELEASE)
    found = failures(probe("--write-known", "vuln-check.toml").rows)
    if os.environ.get("VULN_CHECK_REPIN"):
        pinned.write_text("".join(line + "\n" for line in found))
    assert found == pinned.read_text().splitlines()
    assert set(TRUE_FINDINGS.get(name, [])) <= {line.split()[0] for line in found}
    again = probe()
    assert again.returncode == 0, again.stdout


def test_node_ends_a_renegotiation_whether_or_not_its_goaway_can_be_read(judged):
    require_node_20()
    with real_servers.start("node") as target:
        done = judged(*target.unobserved, "--lane", "h2", "--only", "TLS-RENEGOTIATION-001", "--repeat", 30)
    assert [row["verdict"] for row in done.rows] == ["PASS"]


def test_nginx_with_only_static_files_has_its_two_true_core_findings_and_no_residual(judged):
    with real_servers.start("nginx", BINARY) as target:
        done = judged(*target.arguments, "--suite", "core", "--lane", "all")
    assert failures(done.rows) == [f"{row} FAIL h2,h2c" for row in TRUE_FINDINGS["nginx"]]
    assert {row["lane"] for row in done.rows if row["verdict"] == "PASS"} == {"h1", "https1", "h2", "h2c"}
    assert done.report["notes"] == []
