"""The routes under `/v1/{project}`, apart from those for software configs and deployments.

Each module has the handlers for one subject, and lists them in `ENDPOINTS`. Start with `goals`,
which changes stacks, and `stacks`, which shows them.
"""

from stoker.api.routes import (
    events,
    goals,
    language,
    previews,
    redirects,
    resources,
    snapshots,
    stacks,
    types,
    validation,
)

# The order matters. `/stacks/NAME/resources` is a redirect, and not a stack with the ID
# "resources". But `/stacks/preview` and `/stacks/detail` are not redirects.
ENDPOINTS = (
    *stacks.LISTS,
    *previews.ENDPOINTS,
    *redirects.ENDPOINTS,
    *stacks.ENDPOINTS,
    *goals.ENDPOINTS,
    *snapshots.ENDPOINTS,
    *resources.ENDPOINTS,
    *events.ENDPOINTS,
    *validation.ENDPOINTS,
    *types.ENDPOINTS,
    *language.ENDPOINTS,
)
