"""The events of log format 1, exactly as release 1.0.0 decoded them. Never edit this file.

These types decide for good which events of format 1 are malformed and which keys are ignored, so they
share nothing with the current types.
"""

from datetime import datetime
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

_Time = Annotated[datetime, Meta(tz=True)]
_Seconds = Annotated[float, Meta(ge=0, le=4e9)]
_Count = Annotated[int, Meta(ge=0, le=2**53)]
_Kind = Literal["rdf", "sparql", "other"]


class _Value(Struct, frozen=True, rename="camel", omit_defaults=True, gc=False):
    pass


class _Dataset(_Value, frozen=True, kw_only=True):
    iri: str | None = None
    title: str | None = None
    publisher: str | None = None


class _Notice(_Value, frozen=True, kw_only=True):
    code: str
    message: str


class _Declaration(_Value, frozen=True, kw_only=True):
    source: str
    url: str
    kind: _Kind
    media_type: str | None = None
    compressions: tuple[Literal["gzip", "zip", "bzip2", "xz", "zstd"] | None, ...] = (None,)
    modified: _Time | None = None
    size: int | None = None
    via: Literal[
        "dcat:downloadURL",
        "dcat:accessURL",
        "dcat:endpointURL",
        "schema:contentUrl",
        "void:dataDump",
        "void:sparqlEndpoint",
    ] = "dcat:downloadURL"
    landing: bool = False
    has_login: bool = False
    datasets: tuple[_Dataset, ...] = ()
    warnings: tuple[_Notice, ...] = ()


class _Withdrawal(_Value, frozen=True, kw_only=True):
    source: str


class _Observation(_Value, frozen=True, kw_only=True):
    outcome: Literal[
        "ok",
        "network-error",
        "server-error",
        "not-found",
        "auth-required",
        "http-error",
        "sparql-failed",
        "content-type-mismatch",
        "invalid-url",
        "blocked",
        "rate-limited",
        "not-checked",
    ]
    status_code: int | None = None
    message: str | None = None
    fingerprint: str | None = None
    etag: str | None = None
    syntax: (
        Literal[
            "application/ld+json",
            "application/n-quads",
            "application/n-triples",
            "application/rdf+xml",
            "application/trig",
            "text/n3",
            "text/turtle",
        ]
        | None
    ) = None
    served: str | None = None
    retry_after_s: _Seconds | None = None
    warnings: tuple[_Notice, ...] = ()


class _Verdict(_Value, frozen=True, kw_only=True):
    valid: bool
    reason: Literal["parse-error", "empty"] | None = None
    message: str | None = None
    validated_fingerprint: str | None = None
    depth: Literal["shallow", "deep"]


class _ProbeReport(_Value, frozen=True, kw_only=True):
    observation: _Observation
    verdict: _Verdict | None = None
    grace_s: _Seconds
    job: str | None = None
    took_ms: _Count = 0


class _ImportReport(_Value, frozen=True, kw_only=True):
    verdict: _Verdict | None = None
    triple_count: _Count | None = None
    aborted: str | None = None
    retry_after_s: _Seconds | None = None
    job: str | None = None


class _Usability(_Value, frozen=True, kw_only=True):
    state: Literal["usable", "unusable", "unknown"]
    cause: Literal["invalid", "unreachable", "no-verdict", "stale-verdict"] | None = None
    shallow: bool = False


class _Announced(_Value, frozen=True, kw_only=True):
    id: str
    url: str
    media_type: str | None = None
    kind: _Kind
    usability: _Usability | None = None


class _Gap(_Value, frozen=True, kw_only=True):
    first_change: _Count
    last_change: _Count
    start: _Count
    final: bool
    sequence: _Count
    announced: tuple[_Announced, ...] = ()


class _Envelope(_Value, frozen=True, kw_only=True, omit_defaults=False, tag_field="type"):
    specversion: Literal["1.0"] = "1.0"
    id: str
    source: str
    subject: str
    time: _Time
    logformat: Literal[1] = 1


class _Registered(_Envelope, frozen=True, kw_only=True, tag="disthealth.distribution.registered.v1"):
    data: _Declaration


class _Withdrawn(_Envelope, frozen=True, kw_only=True, tag="disthealth.distribution.withdrawn.v1"):
    data: _Withdrawal


class _Probed(_Envelope, frozen=True, kw_only=True, tag="disthealth.reachability.observed.v1"):
    data: _ProbeReport


class _Imported(_Envelope, frozen=True, kw_only=True, tag="disthealth.verdict.reached.v1"):
    data: _ImportReport


class _Repaired(_Envelope, frozen=True, kw_only=True, tag="disthealth.log.repaired.v1"):
    data: _Gap


_DECODER: msgspec.json.Decoder[_Envelope] = msgspec.json.Decoder(
    _Registered | _Withdrawn | _Probed | _Imported | _Repaired
)
_ENCODER = msgspec.json.Encoder()


def known_part(payload: bytes) -> bytes:
    """The event with only the keys that format 1 has. Raises what msgspec does when it is malformed."""
    return _ENCODER.encode(_DECODER.decode(payload))
