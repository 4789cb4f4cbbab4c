"""Small RTSP and HTTP servers on loopback, which misbehave on request, and the mock camera."""

import base64
import contextlib
import re
import socketserver
import struct
import threading
import time


@contextlib.contextmanager
def serving(*sessions):
    """Gives HOST:PORT. Each connection gets the next of `sessions`, a function of (reader, writer); later ones none."""
    waiting = list(sessions)

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            with contextlib.suppress(OSError, IndexError):
                waiting.pop(0)(self.rfile, self.wfile)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()


def request(reader):
    lines = []
    while (line := reader.readline().decode("latin-1")).strip():
        lines.append(line)
    return "".join(lines)


def then_silence(session=None):
    def run(reader, writer):
        if session:
            session(reader, writer)
        reader.read()

    return run


def http(body, headers="", status="200 OK"):
    def run(reader, writer):
        request(reader)
        writer.write(f"HTTP/1.1 {status}\r\nConnection: close\r\n{headers}\r\n".encode() + body)

    return run


def chunked(body, is_whole=True):
    def run(reader, writer):
        http(b"", "Transfer-Encoding: chunked\r\n")(reader, writer)
        for start in range(0, len(body), 1880):
            writer.write(b"%x\r\n%s\r\n" % (len(body[start : start + 1880]), body[start : start + 1880]))
        if is_whole:
            writer.write(b"0\r\n\r\n")

    return run


def broadcast(stream, seconds, is_over):
    """Sends MPEG-TS in chunks at its own pace, until the event `is_over` is set or nothing is left."""

    def run(reader, writer):
        http(b"", "Transfer-Encoding: chunked\r\n")(reader, writer)
        for start in range(0, len(stream), 188):
            writer.write(b"bc\r\n%s\r\n" % stream[start : start + 188])
            if is_over.wait(seconds * 188 / len(stream)):
                break
        writer.write(b"0\r\n\r\n")

    return run


def motion_jpeg(picture, count, interval=0):
    def run(reader, writer):
        http(b"", "Content-Type: multipart/x-mixed-replace; boundary=frame\r\n")(reader, writer)
        for _ in range(count):
            writer.write(
                b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%s\r\n" % (len(picture), picture)
            )
            time.sleep(interval)

    return run


def rtsp(h264):
    """A camera that sends 25 frames/s of raw H.264 without B-frames, and G.711 audio, as RTP within the connection."""
    units = re.split(b"\0?\0\0\1", h264)[1:]
    parameter_sets = ",".join(base64.b64encode(unit).decode() for unit in units[:2])
    description = (
        "v=0\r\no=- 0 0 IN IP4 127.0.0.1\r\ns=camera\r\nt=0 0\r\n"
        "m=video 0 RTP/AVP 96\r\na=rtpmap:96 H264/90000\r\na=control:video\r\n"
        f"a=fmtp:96 packetization-mode=1;sprop-parameter-sets={parameter_sets}\r\n"
        "m=audio 0 RTP/AVP 0\r\na=control:audio\r\n"
    )

    def answer_until_play(reader, writer):
        while asked := request(reader):
            reply = "RTSP/1.0 200 OK\r\nCSeq: {}\r\nSession: 1\r\n".format(re.search(r"CSeq: (\d+)", asked)[1])
            if asked.startswith("SETUP"):
                reply += re.search(r"Transport: RTP/AVP/TCP.*\n", asked)[0]
            body = description if asked.startswith("DESCRIBE") else ""
            writer.write(f"{reply}Content-Length: {len(body)}\r\n\r\n{body}".encode())
            if asked.startswith("PLAY"):
                return

    def run(reader, writer):
        def send(channel, kind, sequence, stamp, payload):
            header = struct.pack(
                ">cBHBBHII", b"$", channel, 12 + len(payload), 0x80, kind, sequence, stamp, channel + 1
            )
            writer.write(header + payload)

        answer_until_play(reader, writer)
        frame = 0
        for sequence, unit in enumerate(units):
            is_picture = unit[0] & 31 in (1, 5)
            send(0, 96 | is_picture << 7, sequence, 1_000_000 + 3600 * frame, unit)
            if is_picture:
                send(2, 0, frame, 5000 + 320 * frame, b"\x20\x20\x20\x20\xa0\xa0\xa0\xa0" * 40)
                frame += 1

    return run


def mock_camera(build_dir):
    """Variables under which /dev/zero is a V4L2 camera."""
    return {"LD_PRELOAD": str(build_dir / "libmock_camera.so")}
