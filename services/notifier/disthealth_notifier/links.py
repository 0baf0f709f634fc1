"""Addresses on the gateway, as others reach it."""

from dataclasses import dataclass
from urllib.parse import quote

from disthealth_core.records.mail import UNSUBSCRIBE_PATH


@dataclass(frozen=True)
class Links:
    # Without a slash at its end.
    public_url: str

    def distribution(self, distribution: str) -> str:
        return f"{self.public_url}/#/distributions/{distribution}"

    def publisher(self, iri_or_name: str) -> str:
        return f"{self.public_url}/#/publishers/{quote(iri_or_name, safe='')}"

    def host(self, host: str) -> str:
        return f"{self.public_url}/#/distributions?host={quote(host, safe='')}"

    def incidents(self) -> str:
        return f"{self.public_url}/#/incidents"

    def overview(self) -> str:
        return f"{self.public_url}/"

    def unsubscribe(self, token: str) -> str:
        return f"{self.public_url}{UNSUBSCRIBE_PATH}/{token}"
