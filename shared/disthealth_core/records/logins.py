"""The secrets in distributions' URLs, by id. Declarations are logged and served, so they lack them."""

from msgspec.structs import replace

from disthealth_core.bus.connection import Bus
from disthealth_core.messages.declarations import Declaration
from disthealth_core.records.store import Records
from disthealth_core.secrets import MASK

# `user:password`, for a declaration that `has_login`.
LOGINS = Records("login", str)
# The URL with its keys, for a declaration that has a `keyed_id`.
KEYED_URLS = Records("keyed-url", str)
# The same for a `description_url` that has its keys masked.
KEYED_DESCRIPTIONS = Records("keyed-description", str)


async def with_secrets(bus: Bus, declared: Declaration) -> tuple[Declaration, str | None]:
    """The declaration as its requests need it, and its login."""
    keyed_url = await KEYED_URLS.get(bus, declared.id) if declared.keyed_id else None
    if MASK in (declared.description_url or ""):
        declared = replace(declared, description_url=await KEYED_DESCRIPTIONS.get(bus, declared.id))
    login = await LOGINS.get(bus, declared.id) if declared.has_login else None
    return replace(declared, url=keyed_url) if keyed_url else declared, login
