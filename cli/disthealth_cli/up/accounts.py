"""Who may do what on the broker of `up`. The services have a password, and everybody else is a guest.

Permissions alone would not keep a guest from writing to the log: the broker stores an answer under whatever reply
subject the request names, and a consumer delivers to any subject that somebody listens on. So guests have an account
of their own, and hear copies of the stored messages rather than the subjects that the streams listen on.
"""

from disthealth_core.bus import names
from disthealth_core.bus.streams import REPUBLISHES_SINCE

# The broker keeps the streams in a folder of this name.
ACCOUNT = "DISTHEALTH"
USER, INBOX = "services", "_SERVICES"

_READABLE = (names.EVENTS, names.CHANGES, names.UPDATES, names.INCIDENTS, names.SET_ASIDE)
_HEARD = tuple(f"{subject}.>" for subject in (names.EVENT, names.USABILITY, names.UPDATE, names.INCIDENT))
_ASKED = (names.IMPORT_OUTCOME, names.QUERY, names.RECHECK, names.SOURCES, names.HEALTH, "$JS.ACK.>", "$JS.FC.>")
_READING = ("STREAM.INFO.{}", "STREAM.MSG.GET.{}", "CONSUMER.*.{}", "CONSUMER.*.{}.>", "CONSUMER.*.*.{}.*")


def accounts(password: str, version: tuple[int, ...]) -> dict[str, object]:
    """That part of the broker's configuration."""
    # The subject of each that guests hear, as the services' account has it. A push consumer delivers to an inbox.
    prefix = f"{names.REPUBLISHED}." if version >= REPUBLISHES_SINCE else ""
    heard = {"_INBOX.>": "_INBOX.>"} | {subject: prefix + subject for subject in _HEARD}
    reading = [f"$JS.API.{operation.format(stream)}" for stream in _READABLE for operation in _READING]
    permissions = {"publish": [*_ASKED, "$JS.API.INFO", "$JS.API.STREAM.NAMES", *reading], "subscribe": list(heard)}
    services = {
        "jetstream": "enabled",
        "users": [{"user": USER, "password": password}],
        "exports": [
            {"service": "$JS.API.>", "response_type": "stream"},
            *({"service": subject} for subject in _ASKED),
            *({"stream": subject} for subject in heard.values()),
        ],
    }
    guests = {
        "users": [{"user": "guest", "password": "guest", "permissions": permissions}],
        "imports": [
            *({"service": {"account": ACCOUNT, "subject": subject}} for subject in ("$JS.API.>", *_ASKED)),
            *({"stream": {"account": ACCOUNT, "subject": theirs}, "to": ours} for ours, theirs in heard.items()),
        ],
    }
    return {"accounts": {ACCOUNT: services, "GUESTS": guests}, "no_auth_user": "guest"}
