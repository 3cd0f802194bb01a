"""`TF::Data::NAME`: a provider's data source."""

from __future__ import annotations

from collections.abc import Mapping

from stoker.plugin import (
    Action,
    Context,
    Json,
    Proposal,
    Session,
    Verdict,
    dump,
    is_known,
)
from stoker_terraform.base import Configured, refusing
from stoker_terraform.pool import Pool
from stoker_terraform.values import attributes_of


class DataSource(Configured, effect_free=True):
    """The base class of the data sources. Their attributes are live, so each plan reads them."""

    async def preflight(self, ctx: Session, proposal: Proposal) -> Verdict | None:
        if proposal.action not in (Action.CREATE, Action.UPDATE):
            return None
        setup, config = self.proposed_setup(ctx, proposal), self.config(proposal.values)
        api = ctx.client(Pool).api(setup)
        with refusing(unless=setup.config is not None and proposal.after_change):
            await api.check_data_source(self.schema, config)
            if setup.config is None or not is_known(config) or proposal.after_change:
                return None
            state = await api.read_data_source(self.schema, config)
        return Verdict(attributes=attributes_of(self.schema.type, state))

    async def read(self, ctx: Context) -> Json:
        api = ctx.client(Pool).api(self.setup(ctx, dump(self)["provider"], ctx.peer))
        with refusing():
            await api.check_data_source(self.schema, config := self.config())
            return attributes_of(self.schema.type, await api.read_data_source(self.schema, config))

    async def observe(self, ctx: Context) -> Mapping[str, Json]:
        return {}

    async def get_attributes(self, ctx: Context) -> Mapping[str, Json]:
        # A refresh comes before the repair of what it reads, and each use reads it anyway.
        is_refresh = ctx.action is Action.UPDATE and not ctx.changed
        return ctx.attributes if is_refresh else await super().get_attributes(ctx)
