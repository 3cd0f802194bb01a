"""The verbs check their arguments before anything is stored."""

import dataclasses
import datetime
import math

import pytest

from stoker import (
    Engine,
    InvalidInput,
    Plan,
    Retention,
    load,
    validate,
)
from tests.engine.support import DELAY, hot, of, thing


@pytest.mark.parametrize(
    "edit",
    [
        {"stack": "no such/name"},
        {"stack": None},
        {"action": []},
        {"revision": {}},
        {"cursor": "1"},
        {"edits": {"moves": 1}},
        {"edits": {"imports": {"d": 1}}},
        {"edits": {"adopt": {"d": {}}}},
    ],
    ids=str,
)
async def test_a_damaged_plan_is_refused(lab, edit):
    plan = await lab.engine.plan("s", DELAY)
    with pytest.raises(InvalidInput):
        await lab.engine.start(Plan.from_json(plan.to_json() | edit))


async def test_an_argument_of_the_wrong_kind_is_not_taken_for_something_else(lab):
    for name in ("tags", "replace", "clear_parameters", "environments"):
        with pytest.raises(TypeError, match=f"{name} is a list"):
            await lab.engine.apply("s", DELAY, **{name: "dd"})
    with pytest.raises(TypeError, match="namespace"):
        lab.engine.tenant(None)


@pytest.mark.parametrize(
    "options",
    [
        *({"timeout": each} for each in ("5", True, -1, 0, math.nan, math.inf, 10**400)),
        *({name: "no"} for name in ("rollback", "no_destroy", "refresh", "existing")),
        *({name: [1]} for name in ("tags", "replace", "parameters", "files", "if_revision")),
        *({name: {"d": 1}} for name in ("moves", "imports")),
    ],
    ids=lambda options: str(options)[:24],
)
async def test_a_bad_option_is_refused_before_anything_is_stored(lab, options):
    (name,) = options
    with pytest.raises((TypeError, InvalidInput), match=name):
        await lab.engine.apply("s", DELAY, **options)
    assert await lab.engine.stacks(deleted=True) == []


async def test_an_adopt_with_a_bad_timeout_or_tag_stores_nothing(lab):
    data = {"template": hot(), "resources": {}}
    with pytest.raises(InvalidInput, match="timeout"):
        await lab.engine.adopt("s", data, timeout=-1)
    with pytest.raises(InvalidInput, match="tags"):
        await lab.engine.adopt("s", data | {"tags": [1]})
    assert await lab.engine.stacks(deleted=True) == []


async def test_every_verb_checks_its_options(lab):
    await lab.apply(hot(t=thing()))
    await lab.apply(hot(t=thing(), u=thing()))
    engine, before = lab.engine, await lab.engine.history("s")
    for verb in (engine.delete, engine.rollback, engine.suspend, engine.resume, engine.check):
        for timeout in ("5", -1, math.nan):
            with pytest.raises((TypeError, InvalidInput), match="timeout"):
                await verb("s", timeout=timeout)
    for verb, options in (
        (engine.cancel, {"rollback": "no"}),
        (engine.protect, {"protected": "no"}),
        (engine.recover, {"absent": "t"}),
        (engine.mark_unhealthy, {"path": "t", "reason": 5}),
    ):
        with pytest.raises(TypeError, match=[*options][-1]):
            await verb("s", **options)
    assert await engine.history("s") == before
    for name in ("concurrency", "resource_timeout", "drain_timeout"):
        with pytest.raises(ValueError, match=name):
            lab.new_engine(**{name: math.nan})


@pytest.mark.parametrize(
    ("name", "error"), [(5, TypeError), ("a\0", InvalidInput), ("a\ud800", InvalidInput)], ids=ascii
)
async def test_a_name_that_no_database_takes_is_refused_by_every_verb(lab, name, error):
    await lab.apply(hot())
    engine, plan = lab.engine, await lab.plan(DELAY)
    for asking in (
        *(verb(name) for verb in (engine.stack, engine.timeline, engine.run, engine.locate)),
        engine.delete(name),
        engine.stacks(names=[name]),
        engine.apply(name, DELAY),
        engine.adopt(name, {"template": hot(), "resources": {}}),
        engine.addressee(name, "key"),
        engine.rollback("s", name),
        engine.start(dataclasses.replace(plan, stack=name)),
        engine.start(dataclasses.replace(plan, revision=name)),
    ):
        with pytest.raises(error, match=r"text|valid Unicode"):
            await asking


@pytest.mark.parametrize(
    "terms",
    [
        {"namespace": None},
        {"actor": 5},
        {"limits": {"resources": 1}},
        {"settings": {"api.url": "here"}},
    ],
)
async def test_an_engine_and_a_tenant_check_their_terms_alike(lab, terms):
    for make in (lab.new_engine, lab.engine.tenant):
        with pytest.raises(TypeError, match=next(iter(terms))):
            make(**{"namespace": "red"} | terms)


async def test_a_near_miss_is_told_what_to_give(lab):
    await lab.apply(hot())
    with pytest.raises(TypeError, match="SQLiteStore"):
        Engine("stacks.db")
    with pytest.raises(TypeError, match="from_json"):
        await lab.engine.start((await lab.plan(DELAY)).to_json())
    with pytest.raises(TypeError, match="names is a list"):
        await lab.engine.stacks(names="stacks")
    for depth in (-1, "1"):
        with pytest.raises(TypeError, match="depth"):
            await lab.engine.resources("s", depth=depth)
    for retention in (Retention(goals=0), Retention(requests=0), Retention(seconds=-1)):
        with pytest.raises(ValueError, match="retention"):
            lab.new_engine(retention=retention)


async def test_validate_and_load_check_their_arguments_as_the_verbs_do():
    for name in ("environments", "files", "parameters", "limits"):
        with pytest.raises(TypeError, match=f"{name} is a"):
            await validate(DELAY, **{name: "env.yaml"})
    with pytest.raises(TypeError, match="environments is a list"):
        load(None, "env.yaml")


async def test_a_template_as_data_holds_only_what_yaml_would_give(lab):
    dated = hot(t=thing()) | {"heat_template_version": datetime.date(2021, 4, 16)}
    assert len((await lab.plan(dated)).steps) == 1
    for held in ({1}, b"text", object()):
        with pytest.raises(TypeError, match=type(held).__name__):
            await lab.plan(hot(v=of("OS::Heat::Value", value=held)))
