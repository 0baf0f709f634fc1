"""nginx serving the corpus on 100 loopback addresses: at once under /d/, and after 100 ms under /slow/."""

import os
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.corpus import FILES, HOSTS, TYPES
from benchmarks.tools import from_debian
from disthealth_core.formats import guessed_format
from tests.support.waiting import eventually, free_port

_EXTENSIONS = (*TYPES, "csv", "json", "geojson", "xml", "xlsx", "pdf")
_CONFIGURATION = """
load_module {echo};
{user}
daemon off;
pid nginx.pid;
events {{ worker_connections 4096; }}
http {{
    access_log off;
    sendfile on;
    {temporary}
    types {{ {types} application/gzip gz; application/zip zip; }}
    server {{
        {listen}
        location = /robots.txt {{ return 404; }}
        location ~ ^/d/\\d+/(.+)$ {{ alias {files}/$1; }}
        location ~ ^/slow/(.+)$ {{ echo_sleep 0.1; echo_exec /d/$1; }}
    }}
}}
"""


@contextmanager
def serving() -> Iterator[int]:
    port = free_port()
    configuration = _CONFIGURATION.format(
        echo=from_debian("/usr/lib/nginx/modules/ngx_http_echo_module.so", "libnginx-mod-http-echo"),
        user="user root;" if os.geteuid() == 0 else "",
        temporary=" ".join(
            f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        ),
        types=" ".join(f"{guessed_format(f'file.{extension}')} {extension};" for extension in _EXTENSIONS),
        listen=" ".join(f"listen 127.0.0.{host + 1}:{port};" for host in range(HOSTS)),
        files=FILES,
    )

    def listens() -> bool:
        with socket.socket() as caller:
            return caller.connect_ex(("127.0.0.1", port)) == 0

    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "nginx.conf").write_text(configuration)
        command = [from_debian("/usr/sbin/nginx", "nginx"), "-p", folder, "-c", "nginx.conf", "-e", "stderr"]
        with subprocess.Popen(command) as server:
            try:
                eventually(listens, within_s=5)
                yield port
            finally:
                server.terminate()
