"""What the end-to-end tests share: the binary under test, and a way to run it in a scratch folder."""
import json
import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BINARY = Path(os.environ.get("VULN_CHECK", ROOT / "build/dev/vuln-check")).resolve()
RELEASE = Path(os.environ.get("VULN_CHECK_RELEASE", ROOT / "build/release/vuln-check")).resolve()


@pytest.fixture
def vuln_check(tmp_path):
    """Runs the binary in the test's own folder and returns the finished process, with text output."""
    def run(*arguments, **options):
        return subprocess.run([BINARY, *map(str, arguments)], cwd=tmp_path, capture_output=True, text=True,
                              timeout=600, **options)
    return run


@pytest.fixture
def judged(vuln_check, tmp_path):
    """Runs a command that judges and returns the process, with its JSON as .report and the rows as .rows."""
    def run(*arguments, then=()):
        path = tmp_path / "report.json"
        path.unlink(missing_ok=True)
        done = vuln_check(*arguments, "--json", path, *then)
        assert path.exists(), done.stdout + done.stderr
        done.report = json.loads(path.read_text())
        done.rows = done.report["rows"]
        return done
    return run
