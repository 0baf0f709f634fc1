"""Receive and verify webhooks: WEBHOOK_SECRET=whsec_… subscribe_webhook.py [PORT]"""

import os
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer

from standardwebhooks import Webhook, WebhookVerificationError

webhook = Webhook(os.environ["WEBHOOK_SECRET"])


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        try:
            event = webhook.verify(body, dict(self.headers))
        except WebhookVerificationError:
            self.send_error(401)
            return
        data, what = event["data"], "updated"
        if event["type"] == "disthealth.usability.changed.v1":
            what = data["current"]["state"] if data["current"] else "withdrawn"
        print(data["sequence"], what, data["url"], flush=True)
        self.send_response(204)
        self.end_headers()


HTTPServer(("127.0.0.1", int(sys.argv[1]) if sys.argv[1:] else 9000), Receiver).serve_forever()
