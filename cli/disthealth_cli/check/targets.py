"""What a user names on the command line or in a call: sources, and single URLs."""

import os
from collections.abc import Iterable

from disthealth.errors import SourceError
from disthealth_catalog.declared_format import mistyped
from disthealth_catalog.iris import lacks_scheme
from disthealth_core.formats import SPARQL_TYPES, Format, format_named
from disthealth_core.formats.identity import identifying_format
from disthealth_core.messages.declarations import Declaration, kind_of_file
from disthealth_core.messages.sources import STANDARD_INPUT, Source
from disthealth_core.secrets import without_secrets
from disthealth_core.text import tidy
from disthealth_core.urls import normal_url, split_login


def sources_named(places: Iterable[str | os.PathLike[str]] | None, endpoints: Iterable[str] | None) -> list[Source]:
    found = [*(_source(os.fspath(place)) for place in places or ())]
    for url in endpoints or ():
        found.append(Source.at_url(url, is_endpoint=True))
        if not found[-1].is_url:
            raise SourceError(f"Cannot read {_shown(url)}: an endpoint's URL starts with https:// or http://.")
    return list(dict.fromkeys(found))


def monitorable(places: Iterable[str] | None, endpoints: Iterable[str] | None) -> list[Source]:
    found = sources_named(places, endpoints)
    if any(source.location == STANDARD_INPUT for source in found):
        raise SourceError("Standard input cannot be monitored, since it cannot be read again. Name a file or a URL.")
    return found


def declared_url(written: str, media_type: str | None, *, is_endpoint: bool = False) -> tuple[Declaration, str | None]:
    """A distribution that no description declares, and its login."""
    if lacks_scheme(written):
        raise SourceError(f"{_shown(written)} is no whole URL: put https:// before it.")
    url, login = split_login(written)
    named = format_named(media_type) if media_type else Format()
    if named is None:
        raise SourceError(f"'{tidy(media_type or '', 100)}' is not a media type, such as text/turtle or text/csv+gzip.")
    identifying = (identifying_format(media_type or "") or Format()).media_type
    is_endpoint = is_endpoint or identifying in SPARQL_TYPES
    declaration = Declaration(
        source="the command line",
        url=url,
        kind="sparql" if is_endpoint else kind_of_file(url, named.media_type),
        media_type=identifying,
        format=named.media_type if named.media_type != identifying else None,
        compressions=(named.compression,),
        via="dcat:accessURL" if is_endpoint else "dcat:downloadURL",
        has_login=login is not None,
        warnings=mistyped(identifying),
    )
    return declaration, login


def _source(place: str) -> Source:
    if place.strip().lower().startswith(("http://", "https://")):
        return Source.at_url(place)
    if "://" in place and not os.path.exists(place):
        raise SourceError(
            f"Cannot read {_shown(place)}: a source is a path, or a URL that starts with https:// or http://."
        )
    if lacks_scheme(place) and not (os.path.exists(place) or os.path.isdir(place.partition("/")[0])):
        raise SourceError(
            f"Cannot read {_shown(place)}: there is no such file. If it is a URL, put https:// before it."
        )
    location = place if place == STANDARD_INPUT else os.path.abspath(place)
    if not location.isprintable():
        raise SourceError(f"Cannot read {tidy(place)}: its path has characters that are not text. Rename it.")
    return Source(location=location)


def _shown(typed: str) -> str:
    return tidy(without_secrets(normal_url(typed)))
