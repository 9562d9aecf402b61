"""Starts sglang's own server on the npu device, where only this machine can reach it."""

import contextlib
import os
import socket
import sys
import tempfile
import time
from dataclasses import dataclass

import psutil
import requests

HOST = "127.0.0.1"
START_SECONDS = 900


@dataclass
class Server:
    process: psutil.Popen
    url: str

    def processes(self):
        return [self.process, *self.process.children(recursive=True)]

    def wait_until_ready(self):
        deadline = time.monotonic() + START_SECONDS
        while self.process.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(requests.ConnectionError):
                if requests.get(f"{self.url}/health", timeout=START_SECONDS).ok:
                    return
            time.sleep(0.5)
        raise RuntimeError("sglang did not start: see its log")

    def stop(self):
        if self.process.poll() is None:
            for process in self.processes():
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()
        self.process.wait()


def free_port():
    with socket.socket() as probe:
        probe.bind((HOST, 0))
        return probe.getsockname()[1]


@contextlib.contextmanager
def serve(model, *flags, log=sys.stderr):
    """Yields a server that is ready for requests."""
    port = free_port()
    command = [sys.executable, "-m", "sglang.launch_server", "--device", "npu"]
    command += ["--model-path", model, "--host", HOST, "--port", port, *flags]
    os.environ["no_proxy"] = HOST
    with tempfile.TemporaryDirectory() as folder:
        loopback = {
            "SGLANG_HOST_IP": HOST,
            "GLOO_SOCKET_IFNAME": "lo",
            "SGLANG_DISTRIBUTED_INIT_METHOD_OVERRIDE": f"file://{folder}/ranks",
        }
        process = psutil.Popen(
            list(map(str, command)), env=os.environ | loopback, stdout=log, stderr=log
        )
        server = Server(process, f"http://{HOST}:{port}")
        try:
            server.wait_until_ready()
            yield server
        finally:
            server.stop()
