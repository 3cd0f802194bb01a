"""The bugs that can leak, destroy or hang, each put into a plugin for each kind of client."""

import contextlib

import pytest

from stoker.plugin import Action, Attribute, NotFound, Resource, ResourceError
from stoker.testing import Violation
from tests.kit.mutants import PLUGINS, contract

plugins = pytest.mark.parametrize("plugin", PLUGINS, ids=lambda each: each.__name__[-4:].strip("_"))


class FindsNothingInAnOutage:
    async def find_created(self, ctx):
        with contextlib.suppress(Exception):
            return await super().find_created(ctx)


class ReadsNothingInAnOutage:
    async def read(self, ctx):
        try:
            return await super().read(ctx)
        except Exception:
            raise NotFound("it is gone") from None


class SwallowsErrorsInADelete:
    async def handle_delete(self, ctx):
        with contextlib.suppress(Exception):
            await super().handle_delete(ctx)


class DoesNotWait:
    async def check_complete(self, ctx):
        return ctx.action is not Action.DELETE or await super().check_complete(ctx)


class PollsAFailedObject:
    async def check_complete(self, ctx):
        try:
            return await super().check_complete(ctx)
        except ResourceError as error:
            if type(error) is not ResourceError:
                raise
            return False


class HasANullAttribute:
    attributes = {"serial": Attribute("Its number.", key="Id")}


class TakesAnAttributeFromTheReply:
    async def handle_create(self, ctx):
        await ctx.save(serial=(made := await super().handle_create(ctx)))
        return made

    async def get_attributes(self, ctx):
        return {"serial": ctx.data.get("serial")}


class HasNoScope:
    get_scope = Resource.get_scope


BUGS = {
    FindsNothingInAnOutage: {24},
    ReadsNothingInAnOutage: {7, 24},
    SwallowsErrorsInADelete: {7},
    DoesNotWait: {25},
    PollsAFailedObject: {26},
    HasANullAttribute: {27},
    TakesAnAttributeFromTheReply: {27},
    HasNoScope: {28},
}


@plugins
async def test_the_sound_plugin_passes_with_nothing_left_out(plugin):
    assert (await contract(plugin, plugin.Thing)).unchecked == {}


@plugins
@pytest.mark.parametrize("bug", BUGS)
async def test_a_bug_is_caught(plugin, bug):
    faults = None if BUGS[bug] <= {7, 27} else 1  # which is quicker, and enough
    with pytest.raises(Violation) as caught:
        await contract(plugin, type(bug.__name__, (bug, plugin.Thing), {}), faults)
    assert caught.value.rule in BUGS[bug], caught.value


@plugins
async def test_a_create_in_two_calls_is_stopped_between_them(plugin):
    with pytest.raises(Violation, match=r"(?s)rule 5 .*the engine stopped after.*inventory"):
        await contract(plugin, plugin.InTwoCalls)
