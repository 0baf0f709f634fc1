"""Tell the monitor that a CKAN dataset has changed, and print how its files are doing.

Usage: DISTHEALTH_TOKEN=... python push_from_ckan.py PORTAL_URL MONITOR_URL DATASET_ID

Call `push` from a background job that `after_dataset_update` or `after_dataset_delete` starts. The monitor must have
PORTAL_URL/api/3/action/package_search among its sources.
"""

import json
import os
import sys
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import Request, urlopen


def push(portal: str, monitor: str, dataset_id: str) -> list[str]:
    def tell(method: str, body: bytes | None, **parameters: str) -> list[str]:
        query = urlencode({"source": f"{portal}/api/3/action/package_search", **parameters})
        headers = {"Authorization": f"Bearer {os.environ['DISTHEALTH_TOKEN']}", "Content-Type": "application/json"}
        with urlopen(Request(f"{monitor}/api/datasets?{query}", body, headers, method=method), timeout=90) as answer:
            return [f"{status['label']} {status['url']}" for status in json.load(answer)["items"]]

    try:
        # Asked without a login, so that a private dataset never reaches the monitor.
        with urlopen(f"{portal}/api/3/action/package_show?{urlencode({'id': dataset_id})}", timeout=30) as answer:
            description = answer.read()
    except HTTPError as refusal:
        refusal.close()
        if refusal.code not in (403, 404):
            raise
        return tell("DELETE", None, iri=f"{portal}/dataset/{dataset_id}")
    return tell("PUT", description, wait="true")


if __name__ == "__main__":
    print("\n".join(push(*sys.argv[1:])))
