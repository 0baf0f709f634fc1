"""What of a catalogue may be logged and shown: no key of a private catalogue, and nothing that was erased."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from msgspec.structs import replace

from disthealth.documents import Dataset
from disthealth_catalog.iris import is_web_url
from disthealth_core.messages.declarations import Declaration, Mention
from disthealth_core.messages.sources import Source
from disthealth_core.secrets import masked, secrets_in, split_secrets

if TYPE_CHECKING:  # The parser's process has no other use for the broker's client, which is slow to load.
    from disthealth_core.records.erased import ErasedSet


@dataclass(frozen=True, kw_only=True)
class Disclosure:
    # The source needed a login, a key or a header of the policy, so the keys in its URLs are not public either.
    is_private: bool = False
    # The values of its own keys. A server may build IRIs and paths from the URL that it was asked for.
    keys: tuple[str, ...] = ()
    erased: "ErasedSet | None" = None

    @classmethod
    def of(cls, source: Source, is_private: bool, erased: "ErasedSet | None" = None) -> "Disclosure":
        keys = tuple(secret.partition("=")[2] for secret in split_secrets(source.keyed_url or "")[1])
        return cls(is_private=is_private, keys=keys, erased=erased if erased and erased.keys else None)

    def shown(self, text: str, more_keys: Sequence[str] = ()) -> str:
        return self._masked(self.erased.blanked(text) if self.erased else text, more_keys)

    def declaration(self, declared: Declaration) -> Declaration | None:
        """None when its URL was erased, or holds what was. Its datasets are dealt with as they are read."""
        if self.erased:
            # One without a URL may have meant its IRI for that, which its warning quotes.
            meant = () if is_web_url(declared.url) else (declared.url, *declared.iris)
            if self.erased.is_named_in(declared.url) or any(map(self.erased.has_url, meant)):
                return None
            declared = _without_erased_names(declared, self.erased)
        return self._without_keys(declared) if self.is_private else declared

    def dataset(self, dataset: Dataset) -> Dataset:
        texts = ("iri", "title", "publisher", "publisher_iri")
        return replace(dataset, **{name: self.shown(text) for name in texts if (text := getattr(dataset, name))})

    def mention(self, mention: Mention, url: str) -> Mention:
        datasets = tuple(map(self.shown, mention.datasets))
        return Mention(self.shown(mention.node, secrets_in(url)), mention.property, datasets)

    def hides_dataset(self, iri: str | None) -> bool:
        return bool(
            self.erased and iri and (self.erased.has_dataset(iri) or self.erased.has_dataset(self._masked(iri)))
        )

    def hides_link(self, url: str) -> bool:
        return self.erased is not None and (self.erased.has_url(url) or self.erased.has_dataset(url))

    def hides_contact(self, address: str) -> bool:
        return self.erased is not None and self.erased.has_contact(address)

    def _masked(self, text: str, more_keys: Sequence[str] = ()) -> str:
        return masked(text, [*self.keys, *more_keys]) if self.is_private else text

    def _without_keys(self, declared: Declaration) -> Declaration:
        keys = secrets_in(declared.url) + secrets_in(declared.description_url or "")

        def shown(text: str) -> str:
            return self._masked(text, keys)

        url = self._masked(declared.url)
        return replace(
            declared,
            url=url,
            keyed_id=declared.id if url != declared.url else declared.keyed_id,
            iris=tuple(map(shown, declared.iris)),
            description_url=declared.description_url and shown(declared.description_url),
            described_at=tuple(map(self.shown, declared.described_at)),
            title=declared.title and shown(declared.title),
            other_titles=tuple(map(shown, declared.other_titles)),
            warnings=tuple(replace(one, message=shown(one.message)) for one in declared.warnings),
        )


def _without_erased_names(declared: Declaration, erased: "ErasedSet") -> Declaration:
    """An erased URL may also be the IRI or the title of another distribution, such as the file's landing page."""

    def kept(text: str | None) -> str | None:
        return text if text and not (is_web_url(text) and erased.is_named_in(text)) else None

    return replace(
        declared,
        iris=tuple(filter(kept, declared.iris)),
        description_url=kept(declared.description_url),
        title=(title := kept(declared.title)) and erased.blanked(title),
        other_titles=tuple(map(erased.blanked, filter(kept, declared.other_titles))),
    )
