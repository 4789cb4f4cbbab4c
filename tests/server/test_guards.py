"""Limits, the token, slow and vanishing clients, and the end."""

import contextlib
import json
import signal
import socket
import struct

import numpy as np
import pytest
from serving import PATIENCE, doubling, read_reply, serve, tensor, wait_until

from small_models import FLOAT, node, port, save_model

BODY = json.dumps({"inputs": [tensor()]}).encode()
BODY_LIMIT = 64 << 20
QUEUE_LIMIT = 256


@pytest.fixture
def model(tmp_path):
    return doubling(tmp_path / "double.onnx")


@pytest.fixture
def server(model):
    with serve(model, "--device", "cpu") as server:
        yield server


@pytest.fixture
def slow_server(model, tmp_path):
    """Also has a model that doubles at the cost of a gigaflop for each batch, whatever its size."""
    nodes = [node("ReduceMax", ["x"], ["top"], keepdims=0), node("Mul", ["top", "zeros"], ["m0"])]
    nodes += [node("MatMul", [f"m{k}"] * 2, [f"m{k + 1}"]) for k in range(2)]
    nodes += [node("ReduceSum", ["m2"], ["nothing"], keepdims=0), node("Sum", ["x", "x", "nothing"], ["y"])]
    ports = [port("x", FLOAT, ["N", 4])], [port("y", FLOAT, ["N", 4])]
    slow = save_model(tmp_path / "slow.onnx", nodes, *ports, {"zeros": np.full((640, 640), 1e-9, np.float32)})
    with serve(model, slow, "--device", "cpu", "--batch", 8) as server:
        yield server


def flood(server, stack, count):
    """Requests whose last bytes all arrive at once."""
    connections = [stack.enter_context(server.begin("slow", len(BODY))) for _ in range(count)]
    server.assert_doubles()
    server.process.send_signal(signal.SIGSTOP)
    for connection in connections:
        connection.sendall(BODY)
    server.process.send_signal(signal.SIGCONT)
    return connections


def test_a_flood_shares_batches_and_its_excess_is_refused(slow_server):
    with contextlib.ExitStack() as stack:
        connections = flood(slow_server, stack, 3 * QUEUE_LIMIT)
        slow_server.assert_doubles()
        replies = [read_reply(connection) for connection in connections]
    served = [json.loads(reply.body)["outputs"][0]["data"] for reply in replies if reply.status == 200]
    assert served == [[2, 4, 6, 8]] * len(served)
    assert len(served) >= QUEUE_LIMIT
    assert {(reply.status, reply.getheader("Retry-After")) for reply in replies} == {(200, None), (429, "1")}
    assert slow_server.metric("batches_total", model="slow") < len(served) / 2


def test_a_large_body_is_refused_before_it_comes(server):
    with server.begin("double", BODY_LIMIT + 1) as connection:
        assert read_reply(connection).status == 413
    server.assert_doubles()


@pytest.mark.parametrize("chunked", [False, True])
def test_a_client_that_sends_all_before_it_reads_is_told_too(server, chunked):
    body = iter([bytes(1 << 20)] * 70) if chunked else bytes(70 << 20)
    assert f"at most {BODY_LIMIT} bytes" in server.infer("double", body, status=413)["error"]
    server.assert_doubles()


def test_slow_clients_hold_nothing_up(server):
    with contextlib.ExitStack() as stack:
        for _ in range(100):
            stack.enter_context(server.connect()).sendall(b"POST /v2/mod")
            stack.enter_context(server.begin("double", BODY_LIMIT)).sendall(b"{")
        deaf = stack.enter_context(server.begin("double", 16 << 20, "Inference-Header-Content-Length: 0\r\n"))
        deaf.sendall(bytes(16 << 20))
        wait_until(lambda: server.metric("requests_total", code="200") == 1)
        late = stack.enter_context(server.begin("double", len(BODY)))
        for byte in BODY:
            server.assert_doubles()
            late.sendall(bytes([byte]))
        assert read_reply(late).status == 200


def test_vanishing_clients_leave_nothing(slow_server):
    with contextlib.ExitStack() as stack:
        for connection in [*flood(slow_server, stack, 100), stack.enter_context(slow_server.begin("slow", 99))]:
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    wait_until(lambda: slow_server.metric("requests_in_hand") == 0)
    slow_server.assert_doubles()


def test_memory_is_flat(model, no_quarantine):
    def request(path, body):
        return b"POST %b HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%b" % (path, len(body), body)

    def run(rounds):
        for number in range(rounds):
            mixed = [(b"double", BODY)] * 8 + [(b"double", BODY[:-9]), (b"other%d" % number, BODY)]
            with server.connect() as connection:
                connection.sendall(b"".join(request(b"/v2/models/%b/infer" % name, body) for name, body in mixed * 5))
                received = b""
                while received.count(b"HTTP/1.1 ") < 50:
                    received += connection.recv(1 << 16) or pytest.fail("closed")
        return server.resident_bytes()

    with serve(model, "--device", "cpu", env=no_quarantine) as server:
        warm = run(20)
        assert run(80) - warm < 1 << 20


def test_sigterm_finishes_the_requests_in_hand(slow_server):
    with contextlib.ExitStack() as stack:
        uploading = stack.enter_context(slow_server.begin("double", len(BODY), "Expect: 100-continue\r\n"))
        assert b"100 Continue" in uploading.recv(99)
        running = [
            stack.enter_context(slow_server.begin("slow", len(BODY), "Expect: 100-continue\r\n")) for _ in range(40)
        ]
        for connection in running:
            assert b"100 Continue" in connection.recv(99)
            connection.sendall(BODY)
        stack.enter_context(slow_server.connect())
        slow_server.process.terminate()
        wait_until(lambda: slow_server.ask("/v2/health/ready").status == 503)
        uploading.sendall(BODY)
        assert [read_reply(connection).status for connection in [uploading, *running]] == [200] * 41
        assert slow_server.process.wait(PATIENCE) == 0


def test_another_address_needs_a_token(saccade, model):
    assert "needs --token-file" in saccade("serve", model, "--host", "0.0.0.0", "--port", 0, status=2).stderr


def test_loopback_answers_only_to_its_own_names(server):
    assert server.url.hostname == "127.0.0.1"
    assert server.ask("/v2", headers={"Host": "localhost:80"}).status == 200
    assert server.ask("/v2", headers={"Host": "rebound.invalid"}).status == 403


def test_the_token_guards_every_path(model, tmp_path):
    (tmp_path / "token").write_bytes(b"\xef\xbb\xbfsesame\r\n")
    with serve(model, "--device", "cpu", "--token-file", tmp_path / "token") as server:
        for path in ("/v2/health/live", "/metrics", "/v2/models/double", "/nothing"):
            assert server.ask(path).status == 401
        for wrong in ("Bearer ", "Bearer sesam", "Bearer sesamesesame", "Basic sesame", "sesame"):
            server.infer("double", BODY, {"Authorization": wrong}, status=401)
        server.assert_doubles({"Authorization": "bearer sesame", "Host": "proxied.invalid"})


@pytest.mark.parametrize("text", ["", " \n", "one\ntwo\n"])
def test_a_token_file_must_hold_one(saccade, model, tmp_path, text):
    (tmp_path / "token").write_text(text)
    assert "must hold one token" in saccade("serve", model, "--token-file", tmp_path / "token", status=1).stderr


def test_what_keeps_it_from_starting(saccade, server, model):
    flags = "--device", "cpu", "--port", server.url.port
    assert "already in use" in saccade("serve", model, *flags, status=1).stderr
    assert "two models would be served as 'double'" in saccade("serve", model, model, *flags, status=2).stderr
    assert "no model takes them" in saccade("serve", model, *flags, "--score", 0.5, status=1).stderr
