"""What `make run` shows: disthealth watching the example portal, with days shortened to seconds."""

import signal
import socket
import subprocess
import sys
import tempfile

import museum

WELCOME = f"""Watching an example portal. Ctrl-C stops. On the web page, look for:
  - five files that break and mend every {museum.SPELL_S} seconds;
  - Shipwrecks and Lighthouses, two layers of a map service, of which one is gone;
  - Tickets, an export that is made on request;
  - Exhibitions, which loses a column after {museum.COLUMN_LOST_S} seconds;
  - Acquisitions, whose monthly update is overdue."""


def free_port(preferred: int) -> str:
    try:
        taker = socket.create_server(("127.0.0.1", preferred))
    except OSError:
        taker = socket.create_server(("127.0.0.1", 0))
    with taker:
        return str(taker.getsockname()[1])


def main() -> int:
    print(WELCOME, flush=True)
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
