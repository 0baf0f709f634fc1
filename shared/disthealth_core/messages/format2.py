"""The events of log format 2, exactly as release 1.1.0 decoded them. Never edit this file.

They extend the frozen types of format 1, and share nothing with the current types.
"""

from typing import Literal

import msgspec

from disthealth_core.messages import format1
from disthealth_core.messages.format1 import _Count, _Notice, _Seconds, _Time, _Value


class _Dataset(format1._Dataset, frozen=True, kw_only=True):
    publisher_iri: str | None = None


class _Declaration(format1._Declaration, frozen=True, kw_only=True):
    datasets: tuple[_Dataset, ...] = ()
    format: str | None = None
    iris: tuple[str, ...] = ()
    checksum: str | None = None
    restricted: bool = False
    description_url: str | None = None
    described_at: tuple[str, ...] = ()


class _Hop(_Value, frozen=True, kw_only=True):
    method: str
    url: str
    status_code: int | None = None


class _Evidence(_Value, frozen=True, kw_only=True):
    hops: tuple[_Hop, ...] = ()
    headers: tuple[tuple[str, str], ...] = ()
    body: str | None = None


class _Observation(format1._Observation, frozen=True, kw_only=True):
    syntax: str | None = None  # type: ignore[assignment]
    shallow_only: bool = False
    size: int | None = None
    start_digest: str | None = None
    final_url: str | None = None
    evidence: _Evidence | None = None
    pace_s: _Seconds | None = None
    excused: bool = False
    note: str | None = None


class _ProbeReport(format1._ProbeReport, frozen=True, kw_only=True):
    observation: _Observation


class _ImportReport(format1._ImportReport, frozen=True, kw_only=True):
    record_count: _Count | None = None
    warnings: tuple[_Notice, ...] = ()
    downloaded_bytes: _Count | None = None
    download_failed: bool = False


class _Outage(_Value, frozen=True, kw_only=True):
    since: _Time
    silent_hosts: tuple[str, ...] = ()


class _Interruption(_Value, frozen=True, kw_only=True):
    cause: Literal["offline", "stopped", "clock"]
    since: _Time


class _Envelope(format1._Envelope, frozen=True, kw_only=True):
    logformat: Literal[2] = 2  # type: ignore[assignment]


class _Registered(_Envelope, frozen=True, kw_only=True, tag="disthealth.distribution.registered.v1"):
    data: _Declaration


class _Withdrawn(_Envelope, frozen=True, kw_only=True, tag="disthealth.distribution.withdrawn.v1"):
    data: format1._Withdrawal


class _Probed(_Envelope, frozen=True, kw_only=True, tag="disthealth.reachability.observed.v1"):
    data: _ProbeReport


class _Imported(_Envelope, frozen=True, kw_only=True, tag="disthealth.verdict.reached.v1"):
    data: _ImportReport


class _Repaired(_Envelope, frozen=True, kw_only=True, tag="disthealth.log.repaired.v1"):
    data: format1._Gap


class _WentOffline(_Envelope, frozen=True, kw_only=True, tag="disthealth.monitor.offline.v1"):
    data: _Outage


class _Resumed(_Envelope, frozen=True, kw_only=True, tag="disthealth.monitor.resumed.v1"):
    data: _Interruption


_DECODER: msgspec.json.Decoder[_Envelope] = msgspec.json.Decoder(
    _Registered | _Withdrawn | _Probed | _Imported | _Repaired | _WentOffline | _Resumed
)
_ENCODER = msgspec.json.Encoder()


def known_part(payload: bytes) -> bytes:
    """The event with only the keys that format 2 has. Raises what msgspec does when it is malformed."""
    return _ENCODER.encode(_DECODER.decode(payload))
