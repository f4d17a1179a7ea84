"""A real S3 server on loopback, behind a relay that counts requests and can fail them."""

import http.client
import json
import socket
import subprocess
import threading
import time
from contextlib import ExitStack, closing, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

HOST, KEY, SECRET = "127.0.0.1", "key-of-the-test", "secret-of-the-test"


@contextmanager
def seaweedfs(program, folder):
    """Yields the ports of its S3 gateway and of its filer, once it can store files."""
    keys = [{"accessKey": KEY, "secretKey": SECRET}]
    user = {"name": "test", "credentials": keys, "actions": ["Admin", "Read", "Write", "List"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [user]}))
    parts = ("master", "volume", "filer", "s3")
    names = [f"{part}.port{kind}" for part in parts for kind in ("", ".grpc")]
    with ExitStack() as held:
        free = (held.enter_context(socket.create_server((HOST, 0))) for _ in names)
        ports = {name: place.getsockname()[1] for name, place in zip(names, free, strict=True)}
    command = [
        *(program, "-logdir=.", "server", "-s3", "-dir=.", f"-ip={HOST}", f"-ip.bind={HOST}"),
        *("-master.telemetry=false", "-master.peers=none", "-master.volumeSizeLimitMB=64"),
        *("-s3.config=s3.json", "-s3.port.iceberg=0", "-volume.max=32", "-volume.minFreeSpace=0"),
        *("-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"),
        *(f"-{name}={port}" for name, port in ports.items()),
    ]
    with (folder / "log").open("w") as log:
        server = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
    try:
        deadline = time.monotonic() + 120
        while not (_listens(ports["s3.port"]) and upload(ports["filer.port"], ["ready"], b"yes")):
            alive = server.poll() is None and time.monotonic() < deadline
            assert alive, (folder / "log").read_text()[-2000:]
            time.sleep(0.1)
        yield ports["s3.port"], ports["filer.port"]
    finally:
        server.kill()
        server.wait()


def upload(filer, paths, data):
    """Much faster than through S3. Says whether all were stored."""
    with closing(http.client.HTTPConnection(HOST, filer)) as connection:
        for path in paths:
            connection.request("PUT", f"/{path}", data)
            (reply := connection.getresponse()).read()
            if reply.status >= 300:
                return False
    return True


def _listens(port):
    with suppress(OSError), socket.create_connection((HOST, port), 1):
        return True
    return False


class Relay(ThreadingHTTPServer):
    """`fault(method, target)` may give a status to answer with, or "cut" to stop midway."""

    def __init__(self, port):
        super().__init__((HOST, 0), _Passer)
        self.port, self.requests, self.fault = port, [], lambda method, target: None
        self.url = f"http://{HOST}:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()


class _Passer(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.command, self.path))
        fault = self.server.fault(self.command, self.path)
        if isinstance(fault, int):
            return self.send_error(fault)
        store = http.client.HTTPConnection(HOST, self.server.port)
        store.request(self.command, self.path, headers=dict(self.headers))
        reply = store.getresponse()
        body = reply.read()
        store.close()
        self.send_response_only(reply.status)
        for name, value in reply.getheaders():
            if name.lower() != "transfer-encoding":
                self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body[: len(body) // 2] if fault == "cut" else body)
        return None

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass
