"""The `must` checks that no mutant of the fixture fails, each failing on a live peer of its own."""
import sys

# It ignores lengths and hunts for the next request line, and it does not quote its entity tag.
CARELESS = r"""
import re, socket, sys
listener = socket.create_server(("127.0.0.1", int(sys.argv[1])))
while True:
    try:
        with listener.accept()[0] as peer:
            data = peer.recv(65536)
            for _ in re.finditer(rb"(GET|POST) /\S* HTTP/1", data):
                peer.sendall(b"HTTP/1.1 200 OK\r\nETag: bare\r\nContent-Length: 16\r\n\r\n" + b"a" * 16)
    except OSError:
        pass
"""


def test_a_careless_server_fails_where_its_controls_pass(judged):
    done = judged("127.0.0.1:{port}", "--only", "LENGTH-059,RESP-007", "--static-path", "/file",
                  then=["--", sys.executable, "-c", CARELESS, "{port}"])
    assert {row["id"]: row["oracle"] for row in done.rows} == {"LENGTH-059": "FAIL", "RESP-007": "FAIL"}


def test_the_baselines_fail_on_a_server_that_answers_500(reference, judged):
    done = judged(reference().url + "/raise", "--keep-going", "--only", "BASELINE-001,BASELINE-003,H2-BASE-002")
    assert [(row["oracle"], row["outcome"]) for row in done.rows] == [("FAIL", "canary")] * 3
    assert all("answered 500" in row["detail"] for row in done.rows)
