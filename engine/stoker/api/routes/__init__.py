"""The routes under `/v1/{project}` that need nothing but the caller's tenant."""

from stoker.api.routes import (
    events,
    goals,
    language,
    previews,
    redirects,
    resources,
    stacks,
    types,
    validation,
)

# `/stacks/NAME/resources` is a look-up, and not a stack with the ID "resources". But
# `/stacks/preview` and `/stacks/detail` are not look-ups. So the order matters.
ENDPOINTS = (
    *stacks.LISTS,
    *previews.ENDPOINTS,
    *redirects.ENDPOINTS,
    *stacks.ENDPOINTS,
    *goals.ENDPOINTS,
    *resources.ENDPOINTS,
    *events.ENDPOINTS,
    *validation.ENDPOINTS,
    *types.ENDPOINTS,
    *language.ENDPOINTS,
)
