"""What the end-to-end tests share: the binary under test, and a way to run it in a scratch folder."""
import fcntl
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BINARY = Path(os.environ.get("VULN_CHECK", ROOT / "build/dev/vuln-check")).resolve()
STUB = ROOT / "fixtures/stubs/stub.py"
RELEASE = Path(os.environ.get("VULN_CHECK_RELEASE", ROOT / "build/release/vuln-check")).resolve()
sys.path.insert(0, str(ROOT / "fixtures/targets"))


def require_node_20():
    """The pinned results are those of Node 20, and Debian 12 itself has 18."""
    version = subprocess.run(["node", "--version"], capture_output=True, text=True).stdout.strip()
    if not version.startswith("v20."):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"this needs Node 20 with npm, not {version}")


@pytest.fixture
def vuln_check(tmp_path):
    """Runs the binary in the test's own folder and returns the finished process, with text output."""
    def run(*arguments, binary=BINARY, **options):
        return subprocess.run([binary, *map(str, arguments)], cwd=tmp_path, capture_output=True, text=True,
                              timeout=600, **options)
    return run


@pytest.fixture
def judged(vuln_check, tmp_path):
    """Runs a command that judges and returns the process, with its JSON as .report and the rows as .rows."""
    def run(*arguments, then=(), **options):
        path = tmp_path / "report.json"
        path.unlink(missing_ok=True)
        done = vuln_check(*arguments, "--json", path, *then, **options)
        assert path.exists(), done.stdout + done.stderr
        done.report = json.loads(path.read_text())
        done.rows = done.report["rows"]
        return done
    return run


@pytest.fixture
def stub():
    """Starts a stub of fixtures/stubs and returns its process, with its URL as .url."""
    started = []

    def start(mode):
        process = subprocess.Popen([sys.executable, STUB, mode], stdout=subprocess.PIPE, text=True)
        started.append(process)
        process.url = f"http://127.0.0.1:{int(process.stdout.readline())}"
        return process
    yield start
    for process in started:
        process.kill()
        process.communicate()


@pytest.fixture
def reference(tmp_path):
    """Starts the reference server and returns its process, with .url, .tls_url, .ca and the probe's .arguments."""
    started = []

    def start(*options):
        ca = tmp_path / f"ca-{len(started)}.pem"
        process = subprocess.Popen([BINARY, "fixture", "--port", "0", "--tls-port", "0", "--cert-out", ca, *options],
                                   stdout=subprocess.PIPE, text=True)
        started.append(process)
        plain, tls = (process.stdout.readline().split()[1] for _ in range(2))
        process.url, process.tls_url, process.ca = f"http://127.0.0.1:{plain}", f"https://127.0.0.1:{tls}", ca
        process.arguments = [process.url, process.tls_url, "--tls-ca", ca]
        return process
    yield start
    for process in started:
        process.terminate()
        process.communicate()


@pytest.fixture(scope="session")
def node_packages():
    """Installs the libraries of the Node adapters, under a lock since test processes may run side by side."""
    require_node_20()
    folder = ROOT / "fixtures/adapters"
    installed = folder / "node_modules/.package-lock.json"
    with open(folder / "package-lock.json") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not installed.exists() or installed.stat().st_mtime < os.fstat(lock.fileno()).st_mtime:
            subprocess.run(["npm", "ci", "--ignore-scripts"], cwd=folder, check=True)
