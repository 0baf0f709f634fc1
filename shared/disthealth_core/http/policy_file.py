"""A policy as a TOML file, which is read again when it changes."""

import logging
import os
import re
import time
import tomllib
from datetime import UTC, date, datetime, timedelta
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from disthealth.errors import DisthealthError
from disthealth_core.http.policy import Policy, Rule
from disthealth_core.http.url_glob import UrlGlob
from disthealth_core.text import tidy

MAX_POLICY_BYTES = 5_000_000
MAX_PACE_S = 3600.0
_LOOK_EVERY_S = 0.5
# An editor empties a file before it writes it, and an empty policy would lift every rule.
_SETTLED_AFTER_S = 0.1
_KEYS = ("urls", "skip", "excuse", "from", "until", "pace", "interval", "deep", "headers", "folder", "note", "mail")
_DURATION = re.compile(r"\s*([0-9]{1,9}(?:\.[0-9]+)?)\s*(ms|s|m|h|d|)\s*")
_UNIT_S = {"ms": 0.001, "s": 1, "": 1, "m": 60, "h": 3600, "d": 86_400}
_HEADER_NAME = re.compile(r"[0-9A-Za-z!#$%&'*+.^_`|~-]+")
_FRAMING_HEADERS = ("Host", "Content-Length", "Transfer-Encoding", "Connection")
_VARIABLE = re.compile(r"\$(?:\$|([A-Za-z_]\w*)|\{([A-Za-z_]\w*)\})", re.ASCII)
_ADDRESS = re.compile(r"[^\s@<>,;\"]+@[^\s@<>,;\"]+")

log = logging.getLogger("disthealth.policy")


class PolicyFile:
    """Without a path it holds no rules. Whoever makes no requests leaves out the headers, and needs no secrets."""

    def __init__(self, path: Path | None, *, with_headers: bool = False) -> None:
        """Raises DisthealthError, naming the rule and the key that is wrong."""
        self._path, self._with_headers = path, with_headers
        self._version = _version_of(path) if path else None
        self._rules = read_rules(path, with_headers=with_headers) if path else []
        self._policy, self._look_at = Policy(), 0.0

    def current(self) -> Policy:
        """The rules that hold now: the same object until the file changes, or a `from` or an `until` passes."""
        if self._path and time.monotonic() >= self._look_at:
            self._look_at = time.monotonic() + _LOOK_EVERY_S
            self._read_if_changed(self._path)
            now = datetime.now(UTC)
            holding = tuple(rule for rule in self._rules if rule.holds_at(now))
            if holding != self._policy.rules:
                self._policy = Policy(holding)
        return self._policy

    def _read_if_changed(self, path: Path) -> None:
        version = _version_of(path)
        if version == self._version or (version and abs(time.time() - version[0]) < _SETTLED_AFTER_S):
            return
        self._version = version
        try:
            self._rules = read_rules(path, with_headers=self._with_headers)
        except DisthealthError as error:
            log.error("%s The rules that were read before still hold.", error)


def read_rules(path: Path, *, with_headers: bool) -> list[Rule]:
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_POLICY_BYTES + 1)
        if len(raw) > MAX_POLICY_BYTES:
            raise ValueError("it is larger than the limit of 5 MB")
        tables = _rule_tables(tomllib.loads(raw.decode("utf-8-sig")))
        return [_numbered_rule(number, table, path.parent, with_headers) for number, table in enumerate(tables, 1)]
    except OSError as error:
        why = str(error.strerror)
    except UnicodeDecodeError:
        why = "it is not saved as UTF-8"
    except RecursionError:
        why = "it is nested too deeply"
    except ValueError as error:
        why = f"it is not valid TOML: {error}" if isinstance(error, tomllib.TOMLDecodeError) else str(error)
    raise DisthealthError(f"Cannot use the policy {path}: {tidy(why)}.")


def _rule_tables(document: dict[str, Any]) -> list[dict[str, Any]]:
    if unknown := document.keys() - {"rule"}:
        raise ValueError(f"it has the unknown key `{min(unknown)}`, where only [[rule]] tables belong")
    tables = document.get("rule", [])
    if not (isinstance(tables, list) and all(isinstance(table, dict) for table in tables)):
        raise ValueError("each rule starts with [[rule]], in double brackets")
    return tables


def _numbered_rule(number: int, table: dict[str, Any], beside: Path, with_headers: bool) -> Rule:
    for key in table:
        if key not in _KEYS:
            close = get_close_matches(key.lower(), _KEYS, n=1)
            hint = f"is `{close[0]}` meant?" if close else f"the keys are {', '.join(_KEYS)}"
            raise ValueError(f"rule {number} has the unknown key `{key}` ({hint})")
    if "urls" not in table:
        raise ValueError(f"rule {number} has no `urls`")
    values: dict[str, Any] = {}
    for key, value in table.items():
        try:
            values[key] = _value(key, value, with_headers)
        except ValueError as error:
            raise ValueError(f"`{key}` of rule {number} {error}") from None
    rule = Rule(
        urls=values.pop("urls"),
        starts=values.pop("from", None),
        ends=values.pop("until", None),
        headers=values.pop("headers", {}),
        folder=beside / values.pop("folder") if "folder" in values else None,
        sets={f"{key}_s" if key in ("pace", "interval") else key: value for key, value in values.items()},
    )
    if rule.starts and rule.ends and rule.ends <= rule.starts:
        raise ValueError(f"`until` of rule {number} is not after its `from`")
    if rule.folder and not all("*" in glob.text for glob in rule.urls):
        raise ValueError(f"`urls` of rule {number} needs a * that stands for the path in `folder`")
    if table.get("headers") and (loose := next((glob for glob in rule.urls if not glob.names_its_host), None)):
        raise ValueError(
            f"rule {number} would send its `headers` to strangers, since `{loose.text}` names no host "
            "(write it as https://data.example.org/* or https://*.example.org/*)"
        )
    return rule


def _value(key: str, value: object, with_headers: bool) -> object:
    match key, value:
        case "urls", str(glob):
            return (UrlGlob(glob),)
        case "urls", list(globs) if globs and all(isinstance(glob, str) for glob in globs):
            return tuple(map(UrlGlob, globs))
        case "skip" | "excuse" | "deep", bool():
            return value
        case "skip" | "excuse" | "deep", _:
            raise ValueError("must be true or false, without quotes")
        case "from" | "until", _:
            return _moment(value, is_end=key == "until")
        case "pace", _:
            return _seconds(value, 0, MAX_PACE_S, '"500ms" or "2s", of at most an hour')
        case "interval", _:
            # A bare 7 may be meant as days, and would be taken as seconds.
            with_unit = value if str(value).strip()[-1:].isalpha() else None
            return _seconds(with_unit, 0.1, 366 * 86_400, '"6h" or "7d", with its unit, from 100 ms to a year')
        case "headers", dict(headers):
            return dict(_header(name, text) for name, text in headers.items()) if with_headers else {}
        case "headers", _:
            raise ValueError('must be a table, such as { X-Api-Key = "${API_KEY}" }')
        case "mail", str(address) if _ADDRESS.fullmatch(address := address.strip().removeprefix("mailto:")):
            return address
        case "mail", _:
            raise ValueError('must be one mail address, such as "data@example.org"')
        case "note", str(note):
            return tidy(note) or None
        case "folder", str():
            return value
    raise ValueError("must be text in quotes")


def _seconds(value: object, least_s: float, most_s: float, such_as: str) -> float:
    found = _DURATION.fullmatch(str(value))
    if not found or not least_s <= (seconds := float(found[1]) * _UNIT_S[found[2]]) <= most_s:
        raise ValueError(f"must be a duration such as {such_as}")
    return seconds


def _moment(value: object, *, is_end: bool) -> datetime:
    """A day without a time counts in full, at either end. A time without an offset is in UTC."""
    try:
        if isinstance(value, str):
            value = (date if len(value.strip()) <= 10 else datetime).fromisoformat(value.strip())
        if isinstance(value, datetime):
            return value if value.tzinfo else value.replace(tzinfo=UTC)
        if isinstance(value, date):
            start = datetime(value.year, value.month, value.day, tzinfo=UTC)
            return start + timedelta(days=1) if is_end and value < date.max else start
    except ValueError:
        pass
    raise ValueError("must be a day such as 2027-03-01, or a time such as 2027-03-01T18:00:00+01:00")


def _header(name: str, written: object) -> tuple[str, str]:
    """No message quotes a value, since it is a secret."""

    def variable(found: re.Match[str]) -> str:
        named = found[1] or found[2]
        if named and not os.environ.get(named):
            # What follows a bare $ may be half of a password.
            which = f"the variable {named}" if found[2] or named.isupper() else "a variable"
            raise ValueError(f"names {which}, which is not set, in {name} (write $$ for a dollar sign)")
        return os.environ[named] if named else "$"

    if not _HEADER_NAME.fullmatch(name):
        raise ValueError("has a key that is not a header name")
    if name.title() in _FRAMING_HEADERS:
        raise ValueError(f"cannot set {name}")
    if not isinstance(written, str):
        raise ValueError(f"must give {name} as text in quotes")
    value = _VARIABLE.sub(variable, written).strip()
    if not value.isprintable():
        raise ValueError(f"has a line break or another control character in {name}")
    return name.title(), value


def _version_of(path: Path) -> tuple[float, int, int] | None:
    try:
        found = path.stat()
    except OSError:
        return None
    return found.st_mtime, found.st_size, found.st_ino
