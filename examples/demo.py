"""What `make run` shows: disthealth watching the example site, with days shortened to seconds."""

import signal
import socket
import subprocess
import sys
import tempfile

import museum


def free_port(preferred: int) -> str:
    try:
        taker = socket.create_server(("127.0.0.1", preferred))
    except OSError:
        taker = socket.create_server(("127.0.0.1", 0))
    with taker:
        return str(taker.getsockname()[1])


def main() -> int:
    print("Watching an example site. Five of its files break and mend every 16 seconds. Ctrl-C stops.", flush=True)
    with tempfile.TemporaryDirectory(prefix="disthealth-demo-") as folder:
        command = [sys.executable, "-m", "disthealth_cli", "up", museum.start(), "--data-dir", folder]
        command += ["--port", free_port(8080), "--nats-port", free_port(4222), "--allow-private", "--public-check"]
        command += ["--interval", "2s", "--grace", "6s", "--deep-cooldown", "4s"]
        # In a group of its own, it hears of a Ctrl-C once, from us.
        with subprocess.Popen(command, process_group=0) as up:
            for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                signal.signal(stop, lambda *_: up.terminate())
            return up.wait()


if __name__ == "__main__":
    sys.exit(main())
