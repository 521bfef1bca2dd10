"""The reference server as a program, seen by clients that share nothing with the probe."""
import gzip
import http.client
import json
import os
import re
import signal
import socket
import ssl
import subprocess
from pathlib import Path

import pytest

from conftest import BINARY, ROOT

HELLO = b"hello from the vuln-check fixture\n"


class Fixture:
    def __init__(self, folder, arguments):
        self.certificate = folder / "certificate.pem"
        self.temporary = folder / "tmp"
        self.temporary.mkdir(exist_ok=True)
        self.process = subprocess.Popen(
            [BINARY, "fixture", "--port", "0", "--tls-port", "0", "--cert-out", self.certificate, *arguments],
            stdout=subprocess.PIPE, text=True, env={**os.environ, "TMPDIR": str(self.temporary)})
        self.port = int(re.fullmatch(r"HTTNOPE_READY (\d+)\n", self.process.stdout.readline())[1])
        self.tls_port = int(re.fullmatch(r"TLS_READY (\d+)\n", self.process.stdout.readline())[1])

    def connect(self):
        return socket.create_connection(("127.0.0.1", self.port), timeout=20)

    def ask(self, method, path, body=None, **headers):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=20)
        connection.request(method, path, body, {name.replace("_", "-"): value for name, value in headers.items()})
        response = connection.getresponse()
        response.content = response.read()
        connection.close()
        return response

    def statuses(self, request):
        """The status of each response to these bytes, read until the server closes."""
        with self.connect() as connection:
            connection.sendall(request)
            return [int(status) for status in re.findall(rb"HTTP/1\.1 (\d{3}) ", connection.makefile("rb").read())]

    def workers(self):
        pid = self.process.pid
        return [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


@pytest.fixture
def start(tmp_path):
    started = []

    def run(*arguments):
        started.append(Fixture(tmp_path, arguments))
        return started[-1]
    yield run
    for server in started:
        if server.process.poll() is None:
            server.process.terminate()
            assert server.process.wait(20) == 0


@pytest.mark.parametrize("io", ["epoll", "poll"])
def test_curl_gets_its_upload_back_on_every_lane(start, io):
    server = start("--io", io)
    upload = bytes(range(256)) * 400
    for version, option, url in [
        ("1.1", "--http1.1", f"http://127.0.0.1:{server.port}"),
        ("1.1", "--http1.1", f"https://localhost:{server.tls_port}"),
        ("2", "--http2", f"https://127.0.0.1:{server.tls_port}"),
        ("2", "--http2-prior-knowledge", f"http://127.0.0.1:{server.port}"),
    ]:
        done = subprocess.run(["curl", "-sS", "--noproxy", "*", option, "--cacert", server.certificate,
                               "--data-binary", "@-", "-w", "%{http_version}", f"{url}/echo-body"],
                              input=upload, capture_output=True, check=True, timeout=60)
        assert done.stdout == upload + version.encode()


def test_the_routes_answer_as_the_contract_says(start):
    ask = start().ask
    assert ask("GET", "/").content == ask("POST", "/", b"x").content == b"ok"
    assert ask("GET", "/json").content == b'{"ok": true}'
    assert ["x-probe", "caf\xe9"] in json.loads(ask("GET", "/echo-headers", X_Probe="caf\xe9").content)["headers"]
    assert len(ask("GET", "/stream/70000").content) == 70000
    assert json.loads(ask("POST", "/items", b'{"name": "a"}').content) == {"name": "a", "qty": 1}
    assert gzip.decompress(ask("GET", "/big", Accept_Encoding="gzip").content) == b"a" * 4096
    assert gzip.decompress(ask("GET", "/pcstatic/hello.txt", Accept_Encoding="br, gzip").content) == HELLO
    assert ask("GET", "/pcstatic/hello.txt", Accept_Encoding="gzip;q=0").content == HELLO
    assert ask("GET", "/static/hello-link.txt").content == HELLO
    assert ask("GET", "/client-ip", X_Forwarded_For="192.0.2.1").content == b"192.0.2.1"


def test_requests_outside_the_contract_get_a_client_error(start):
    ask = start().ask
    assert ask("POST", "/items", b'{"name": 1}').status == 422
    assert ask("POST", "/items", b"[" * 100_000).status == 422
    assert ask("POST", "/form", b"a=b", Content_Type="text/plain").status == 415
    assert ask("GET", "/stream/99999999999").status == 404
    assert ask("GET", "/__httnope__/response/absent").status == 404
    assert ask("DELETE", "/json").getheader("Allow") == "GET, HEAD, OPTIONS"


def test_workers_share_the_effect_counters(start):
    server = start("--workers", "2")
    # Whichever worker is stopped, the other one has to accept.
    for stopped, expected in zip(server.workers(), [b"1", b"2"], strict=True):
        os.kill(stopped, signal.SIGSTOP)
        try:
            server.ask("POST", "/__httnope__/effect/token")
            assert server.ask("GET", "/__httnope__/count/token").content == expected
        finally:
            os.kill(stopped, signal.SIGCONT)


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_ends_every_worker_and_removes_the_static_tree(start, stop):
    server = start("--workers", "3")
    workers = server.workers()
    assert len(workers) == 3 and list(server.temporary.iterdir())
    server.process.send_signal(stop)
    assert server.process.wait(20) == 0
    assert not list(server.temporary.iterdir())
    assert not [pid for pid in workers if Path(f"/proc/{pid}").exists()]


def test_a_dead_worker_ends_the_server_with_a_failure(start):
    server = start("--workers", "2")
    os.kill(server.workers()[0], signal.SIGKILL)
    assert server.process.wait(20) == 1


def test_a_tls_session_resumes(start):
    server = start()
    context = ssl.create_default_context(cafile=server.certificate)
    session, reused = None, []
    for _ in range(2):
        plain = socket.create_connection(("127.0.0.1", server.tls_port), timeout=20)
        with context.wrap_socket(plain, server_hostname="localhost", session=session) as connection:
            connection.sendall(b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n")
            assert connection.recv(4096).endswith(b"ok")
            session = connection.session
            reused.append(connection.session_reused)
    assert reused == [False, True]


def test_an_unfinished_head_or_content_times_out(start):
    server = start("--header-timeout", "0.2")
    assert server.statuses(b"GET / HT") == [408]
    assert server.statuses(b"POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\nabc") == [408]
    assert server.statuses(b"") == []


def test_a_connection_over_the_limit_waits_for_a_free_place(start):
    server = start("--max-connections", "1", "--header-timeout", "0.3")
    with server.connect() as holder:
        holder.sendall(b"GET / HT")
        assert server.ask("GET", "/").content == b"ok"
        holder.setblocking(False)
        assert holder.recv(4096).startswith(b"HTTP/1.1 408 ")


def test_pipelined_answers_larger_than_every_buffer_all_arrive(start):
    request = b"GET /stream/1000000 HTTP/1.1\r\nHost: a\r\n"
    assert start().statuses((request + b"\r\n") * 11 + request + b"Connection: close\r\n\r\n") == [200] * 12


def test_a_broken_defence_changes_the_parsing_and_leaves_valid_requests_alone(start):
    def ambiguous(length):
        return (b"POST / HTTP/1.1\r\nHost: a\r\nContent-Length: %d\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n"
                b"GET / HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n" % length)
    assert start().statuses(ambiguous(5)) == [400]
    mutant = start("--break", "cl-with-te")
    assert mutant.statuses(ambiguous(5)) == mutant.statuses(ambiguous(977)) == [200, 200]
    assert mutant.ask("POST", "/echo-body", b"abc").content == b"abc"


def test_no_mutant_serves_a_file_from_outside_the_temporary_tree(start, tmp_path):
    (tmp_path / "private.txt").write_text("private")
    ask = start("--break", "static-dot-segments", "--break", "static-fallback").ask
    for prefix in ["/static", ""]:
        assert ask("GET", f"{prefix}/../marker.txt").content.startswith(b"vuln-check-marker")
        assert ask("GET", f"{prefix}/../../../private.txt").status == 404


def test_every_listed_defence_is_used_in_the_source(vuln_check):
    names = vuln_check("fixture", "--list-defences").stdout.split()
    source = "".join(file.read_text() for file in (ROOT / "fixtures/server/src").glob("*.cpp"))
    assert len(names) >= 80
    assert sorted(names) == sorted({name.replace("_", "-") for name in re.findall(r"\bD::(\w+)", source)})


def test_a_mistyped_defence_is_refused_with_the_nearest_name(vuln_check):
    done = vuln_check("fixture", "--break", "cl-with-tee")
    assert done.returncode == 3 and "did you mean cl-with-te" in done.stderr


def test_a_second_fixture_on_a_taken_port_leaves_the_certificate_alone(start, vuln_check):
    server = start()
    published = server.certificate.read_text()
    done = vuln_check("fixture", "--port", server.port, "--tls-port", 0, "--cert-out", server.certificate)
    assert done.returncode == 3 and f"cannot listen on 127.0.0.1:{server.port}" in done.stderr
    assert server.certificate.read_text() == published
