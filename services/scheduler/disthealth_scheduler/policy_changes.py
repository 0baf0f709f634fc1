"""Probing again what a change of the policy concerns, since its turn may be a day away."""

import asyncio

from disthealth_core.http.policy import Policy, Terms
from disthealth_core.http.policy_file import PolicyFile
from disthealth_core.messages.observations import SKIPPED
from disthealth_scheduler.agenda import Agenda
from disthealth_scheduler.plan import Plan
from disthealth_scheduler.probes import Demand

# The probes look at the file twice a second, and must have read it too.
_LOOK_EVERY_S = 1.0
_PLANS_PER_PAGE = 500
_BETWEEN_PAGES_S = 0.02


async def follow_policy(file: PolicyFile, agenda: Agenda) -> None:
    applied: Policy | None = None
    while True:
        policy = file.current()
        await asyncio.sleep(_LOOK_EVERY_S)
        if policy is applied:
            continue
        for page in agenda.projection.plans.pages(_PLANS_PER_PAGE):
            for plan in page:
                url = plan.record.declarations[0].url
                terms = policy.terms(url)
                if was_probed_on_other_terms(plan, terms) or (applied and applied.terms(url) != terms):
                    agenda.probes.demand(plan, Demand.READ_START, first=False)
            await asyncio.sleep(_BETWEEN_PAGES_S)
        applied = policy


def was_probed_on_other_terms(plan: Plan, terms: Terms) -> bool:
    """The policy may have changed while no scheduler ran."""
    seen = plan.newest
    if seen is None:
        return False
    was_skipped = any(warning.code == SKIPPED for warning in seen.warnings)
    return (was_skipped, seen.excused, bool(seen.note)) != (terms.skip, terms.excuse, bool(terms.note))
