"""Real Postgres, Redis and S3 servers on free loopback ports, with their data in temporary folders."""

import json
import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
import time
import uuid
from contextlib import ExitStack, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx
import psycopg
import redis

from tests.support.needs import need_program


def free_ports(count):
    with ExitStack() as stack:
        listeners = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in listeners]


def free_port():
    return free_ports(1)[0]


def until(condition, what="the condition", timeout=120, every=0.05):
    """The first true value that `condition` returns. The timeout is far above any wait on a loaded machine."""
    began = time.monotonic()
    while not (value := condition()):
        if (waited := time.monotonic() - began) > timeout:
            raise TimeoutError(f"Waited {timeout} s for {what}.")
        time.sleep(max(every, min(waited / 10, 0.15)))  # Asking takes CPU time from what is waited for.
    return value


class Server:
    """Started by `with`. In between, `stop` and `start` keep the port and the data."""

    stop_signal = signal.SIGKILL

    def __init__(self):
        self.port = free_port()
        self.account = {}
        self.process = None
        self.folder = None

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix=f"tuneyard-{type(self).__name__.lower()}-"))
        try:
            self.prepare()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder, ignore_errors=True)

    def prepare(self):
        pass

    def start(self):
        with (self.folder / "server.log").open("ab") as out:
            self.process = subprocess.Popen(self.command(), stdout=out, stderr=out, cwd=self.folder, **self.account)

        def ready():
            if self.process.poll() is not None:
                raise RuntimeError(f"{type(self).__name__} exited:\n{self.log()[-3000:]}")
            with suppress(OSError, psycopg.OperationalError, redis.RedisError, httpx.HTTPError):
                return self.answers()

        until(ready, f"{type(self).__name__} to start")

    def stop(self):
        if self.process and self.process.poll() is None:
            self.process.send_signal(self.stop_signal)
            self.process.wait()

    def log(self):
        return (self.folder / "server.log").read_text(errors="replace")

    def restart(self):
        self.stop()
        self.start()


class Postgres(Server):
    # An immediate shutdown: the next start recovers from the write-ahead log, as after a crash.
    stop_signal = signal.SIGQUIT

    def prepare(self):
        debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
        self.programs = Path(need_program("initdb", *debian)).resolve().parent
        if os.geteuid() == 0:  # Postgres refuses to run as root.
            nobody = pwd.getpwnam("nobody")
            os.chown(self.folder, nobody.pw_uid, nobody.pw_gid)
            self.account = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        options = ["--username=tuneyard", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync"]
        command = [self.programs / "initdb", *options, "data"]
        subprocess.run(command, cwd=self.folder, check=True, stdout=subprocess.DEVNULL, **self.account)

    def command(self):
        settings = ["listen_addresses=127.0.0.1", "unix_socket_directories=", "fsync=off", "max_connections=200"]
        return [self.programs / "postgres", "-D", "data", "-p", str(self.port), *(f"--{s}" for s in settings)]

    def answers(self):
        self.execute("SELECT 1")
        return True

    def url(self, database="postgres"):
        return f"postgresql://tuneyard@127.0.0.1:{self.port}/{database}"

    def execute(self, statement):
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(statement)

    def new_database(self, like=None):
        """The URL of a new database: empty, or a copy of the one at the URL `like`."""
        name = f"test_{uuid.uuid4().hex}"
        self.execute(f"CREATE DATABASE {name} TEMPLATE {like.rpartition('/')[2] if like else 'template1'}")
        return self.url(name)

    def drop_database(self, url):
        self.execute(f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")


class Redis(Server):
    def __init__(self, *options):
        super().__init__()
        self.options = ["--bind", "127.0.0.1", "--port", self.port, "--save", "", *options]

    def command(self):
        return [need_program("redis-server"), *map(str, self.options)]

    def answers(self):
        with self.client() as client:
            return client.ping()

    def url(self):
        return f"redis://127.0.0.1:{self.port}/0"

    def client(self, url=None):
        return redis.Redis.from_url(url or self.url(), retry=None)


class S3(Server):
    """SeaweedFS with one bucket. Pass `environment()` to whatever uses `url()`."""

    def prepare(self):
        self.other_ports = free_ports(7)
        signed = {"name": "test", "credentials": [{"accessKey": "test", "secretKey": "test"}], "actions": ["Admin"]}
        anonymous = {"name": "anonymous", "actions": ["Admin"]}  # For `answers`, which makes the bucket.
        (self.folder / "s3.json").write_text(json.dumps({"identities": [signed, anonymous]}))

    def command(self):
        names = ["master.port", "master.port.grpc", "volume.port", "volume.port.grpc", "filer.port"]
        names += ["filer.port.grpc", "s3.port.grpc"]
        ports = [f"-{name}={port}" for name, port in zip(names, self.other_ports, strict=True)]
        local = ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3.ip.bind=127.0.0.1", "-master.telemetry=false"]
        small = ["-master.volumeSizeLimitMB=256", "-volume.max=100", "-s3.port.iceberg=0", "-s3.config=s3.json"]
        return [need_program("weed"), "server", "-dir=.", "-s3", f"-s3.port={self.port}", *ports, *local, *small]

    def answers(self):
        bucket = f"http://127.0.0.1:{self.port}/tuneyard"
        httpx.put(bucket, trust_env=False)
        return httpx.put(f"{bucket}/ready", content=b"yes", timeout=30, trust_env=False).is_success

    def url(self):
        return f"s3://tuneyard/{uuid.uuid4().hex}"

    def environment(self):
        # With fixed credentials the client never asks a cloud's metadata service for some.
        keys = {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test"}
        return {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.port}", "AWS_REGION": "us-east-1", **keys}


class Receiver:
    """An HTTP server that records requests, and answers with `status`, or hangs up if that is None."""

    def __init__(self, status=204, headers=(), body=b""):
        self.status = status
        self.requests = []
        """Each one's path, headers and body."""
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                sent = self.rfile.read(int(self.headers.get("content-length", 0)))
                receiver.requests.append((self.path, dict(self.headers), sent))
                if receiver.status:
                    self.send_response_only(receiver.status)
                    for header in (*headers, ("Content-Length", str(len(body)))):
                        self.send_header(*header)
                    self.end_headers()
                    self.wfile.write(body)

            do_GET = do_HEAD = do_POST

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.address = f"127.0.0.1:{self._server.server_port}"
        self.url = f"http://{self.address}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
