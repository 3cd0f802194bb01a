"""What Heat accepts, though it changes or drops something, is refused unless the stack has it."""

from dataclasses import replace

import pytest

from stoker import InvalidInput, Source, validate
from stoker.template.typos import TypoMatcher

HOT = "heat_template_version: wallaby\n"
CFN = "AWSTemplateFormatVersion: 2010-09-09\n"
STRING = "parameters: {p: {type: string, default: a}}\n"
LIST = "parameters: {p: {type: comma_delimited_list, default: a}}\n"
JSON = "parameters: {p: {type: json, default: {}}}\n"


def resource(kind, properties):
    return f"resources: {{r: {{type: {kind}, properties: {properties}}}}}\n"


def config(text):
    return resource("OS::Heat::SoftwareConfig", f"{{config: {text}}}")


def output(value):
    return f"outputs: {{o: {{value: {value}}}}}\n"


def replaced(value):
    return f"{{str_replace: {{template: V, params: {{V: {value}}}}}}}"


def group(kind, properties):
    member = f"{{type: {kind}, properties: {properties}}}"
    return resource("OS::Heat::ResourceGroup", f"{{count: 3, resource_def: {member}}}")


FILES = {
    "string.yaml": HOT + STRING,
    "list.yaml": HOT + LIST,
    "json.yaml": HOT + JSON + output(replaced("{get_param: [p, k]}")),
}
MERGE = "parameter_merge_strategies: {p: merge}\n"

# Each is a template and its environments, with @ where the scalar is written.
BECOMES_TEXT = {
    "default": ["parameters: {p: {type: string, default: @}}"],
    "list default": ["parameters: {p: {type: comma_delimited_list, default: [a, @]}}"],
    "parameters": [STRING, "parameters: {p: @}"],
    "list in parameters": [LIST, "parameters: {p: [a, @]}"],
    "parameter_defaults": [STRING, "parameter_defaults: {p: @}"],
    "nested parameter_defaults": [resource("string.yaml", "{}"), "parameter_defaults: {p: @}"],
    "merged first": [STRING, MERGE + "parameters: {p: @}", "parameters: {p: b}"],
    "merged last": [LIST, MERGE + "parameters: {p: [b]}", "parameters: {p: [@]}"],
    "nested property": [resource("string.yaml", "{p: @}")],
    "nested list": [resource("list.yaml", "{p: [a, @]}")],
    "nested JSON": [resource("json.yaml", "{p: {k: @}}")],
    "stack's parameter": [
        resource("AWS::CloudFormation::Stack", "{TemplateURL: string.yaml, Parameters: {p: @}}")
    ],
    "property": [config("@")],
    "alias": [resource("OS::Heat::SoftwareConfig", "{options: {k: &a @}, config: *a}")],
    "member's property": [group("OS::Heat::SoftwareConfig", "{config: @}")],
    "member's parameter": [group("string.yaml", "{p: @}")],
    "member's from JSON": [
        JSON + group("string.yaml", "{p: {get_param: [p, k]}}"),
        "parameters: {p: {k: @}}",
    ],
    "list item": [resource("OS::Heat::RandomString", "{character_sequences: [{sequence: @}]}")],
    "member to remove": [
        resource(
            "OS::Heat::ResourceGroup",
            "{resource_def: {type: OS::Heat::None}, removal_policies: [resource_list: [@]]}",
        )
    ],
    "if": [config("{if: [true, @, a]}")],
    "map_merge": [resource("OS::Heat::SoftwareConfig", "{map_merge: [{config: @}]}")],
    "JSON default": [
        "parameters: {p: {type: json, default: {k: [@]}}}\n" + config("{get_param: [p, k, 0]}")
    ],
    "JSON parameter": [JSON + output(replaced("{get_param: [p, k]}")), "parameters: {p: {k: @}}"],
    "attribute": [
        resource("OS::Heat::Value", "{value: @}") + output(replaced("{get_attr: [r, value]}"))
    ],
    "str_replace": [output(replaced("@"))],
    "make_url": [output("{make_url: {host: h, query: {q: @}}}")],
    "new key": [output("{map_replace: [{a: b}, {keys: {a: @}}]}")],
    "equals": [STRING + output("{if: [{equals: [{get_param: p}, @]}, a, b]}")],
    "contains": [output("{contains: [a, [b, @]]}")],
    "filter": [output("{filter: [[@], [a]]}")],
    "key": [output("{@: a}")],
    "key in an environment": [JSON, "parameters: {p: {@: a}}"],
}
MISREAD = ["0123456", "NO", "52:54:00:12:34:56", "1_000", "0x1F", "+7", "1.10", "1.5e+3"]


def source(template, *environments, scalar=""):
    head = "" if template.startswith((CFN, "{")) else HOT
    texts = [each.replace("@", scalar) for each in (head + template, *environments)]
    return Source.of(texts[0], environments=texts[1:], files=FILES)


def lenient(given):
    return replace(given, from_heat_api=True)


async def errors(checking):
    with pytest.raises(InvalidInput) as refusal:
        await checking
    return [fault for fault in refusal.value.faults if not fault.warning]


@pytest.mark.parametrize("place", BECOMES_TEXT)
async def test_a_misread_scalar_is_refused_on_its_line_wherever_it_becomes_text(lab, place):
    texts = BECOMES_TEXT[place]
    for scalar in MISREAD:
        given = source(*texts, scalar=scalar)
        [fault] = await errors(lab.plan(given))
        if "must be text" not in fault.message:  # as Heat says of a fraction in a property
            assert scalar in given.files[fault.location.file].splitlines()[fault.location.line - 1]
    for scalar in ("'0123456'", "'NO'", "123456", "true", "False", "1e3", "089"):
        assert (await lab.plan(source(*texts, scalar=scalar))).warnings == ()


@pytest.mark.parametrize("place", BECOMES_TEXT)
async def test_a_stack_keeps_the_misread_scalar_that_it_has_and_gets_no_other(lab, place):
    template, *environments = BECOMES_TEXT[place]
    given = source(template, *environments, scalar="0755")
    await lab.apply(lenient(given))
    again = await lab.plan(given)
    assert again.empty
    assert len(again.warnings) == 1
    edited = source("description: edited\n" + template, *environments, scalar="0755")
    await lab.apply(edited)
    assert (await lab.plan(existing=True)).empty
    await (await lab.engine.rollback("s")).outputs()
    assert len(await errors(lab.plan(source(template, *environments, scalar="0644")))) == 1


@pytest.mark.parametrize(
    "texts",
    [
        ["parameters: {n: {type: number, default: 0755}, b: {type: boolean, default: yes}}"],
        [resource("OS::Heat::CloudConfig", "{cloud_config: {permissions: 0755, upgrade: yes}}")],
        [resource("OS::Heat::RandomString", "{length: 0x10}")],
        [output(replaced("{mode: 0755}"))],
        [output("{if: [{equals: [true, yes]}, 0755, b]}")],
        [JSON + config("{get_param: [p, a]}"), "parameters: {p: {a: true, b: yes}}"],
        [STRING, "parameters: {p: 0755}", "parameters: {p: a}"],
    ],
)
async def test_a_scalar_that_stays_a_number_or_a_boolean_is_no_mistake(texts):
    assert (await validate(source(*texts))).warnings == ()


@pytest.mark.parametrize(
    "template",
    [
        CFN + "Mappings: {m: {a: {k: 0755}}}\nOutputs: {o: {Value: "
        "{Fn::Replace: [{V: {Fn::FindInMap: [m, a, k]}}, V]}}}",
        '{"heat_template_version": "wallaby",'
        '"parameters": {"p": {"type": "string", "default": 1e3}}}',
        resource("OS::Nova::Server", "{flavor: f, image: i, metadata: {version: 1.10}}"),
        "resources: {r: {type: OS::Heat::None, external_id: {if: [true, 0123, a]}}}",
    ],
)
async def test_other_ways_to_become_text(template):
    [fault] = await errors(validate(source(template)))
    assert "is read as" in fault.message


async def test_the_refusal_gives_the_fix_and_never_a_secret():
    [fault] = await errors(validate(source(config("0755"))))
    assert ("493" in fault.message, '"0755"' in fault.hint) == (True, True)
    for texts in (
        ["parameters: {p: {type: string, hidden: true, default: 0755}}"],
        [STRING, "parameters: {p: 0755}"],
        [resource("OS::Keystone::User", "{password: 0755}")],
    ):
        [fault] = await errors(validate(source(*texts)))
        assert fault.hint == "put it in quotes"
        assert not {"755", "493"} & {repr(fault)[n : n + 3] for n in range(len(repr(fault)))}


NONE = "{type: OS::Heat::None}"
ONE = f"resources: {{database: {NONE}}}\n"
KEPT = "resource_registry: {resources: {database: {restricted_actions: replace}}}"


def cfn(key):
    return CFN + f"Resources: {{r: {{Type: OS::Heat::None, {key}}}}}\n"


LOSES_SOMETHING = {
    "section": [ONE + f"resources: {{other: {NONE}}}\n"],
    "resource": [f"resources: {{r: {NONE}, r: {NONE}}}\n"],
    "property": [resource("OS::Heat::Value", "{value: a, value: b}")],
    "hidden": ["parameters: {p: {type: string, hidden: true}, p: {type: string, default: a}}\n"],
    "environment's section": [STRING, "parameters: {p: b}\nparameters: {}"],
    "environment's value": [STRING, "parameters: {p: b, p: c}"],
    "misspelt policy": [cfn("DeletePolicy: Retain")],
    "misspelt key": [cfn("DependOn: other")],
    "policy for a replacement": [cfn("UpdateReplacePolicy: Retain")],
    "NoEcho": [CFN + "Parameters: {p: {Type: String, Default: a, NoEcho: 'yes'}}\n"],
    "hidden output": ["outputs: {o: {value: a, hidden: true}}\n"],
    "encrypted_param_names": [STRING, "encrypted_param_names: [p]"],
    "strategy": [STRING, "parameter_merge_strategies: {p: deep-merge}"],
    "misplaced restriction": [ONE, "resource_registry: {restricted_actions: replace}"],
    "misspelt restriction": [ONE, KEPT.replace("actions", "action")],
    "restriction on a slip": [ONE, KEPT.replace("database", "databse")],
    "dropped restriction": [ONE, KEPT, "resource_registry: {resources: {}}"],
    "misspelt default": [
        "parameters: {password: {type: string, default: changeme}}\n",
        "parameter_defaults: {pasword: a}",
    ],
}


@pytest.mark.parametrize("name", LOSES_SOMETHING)
async def test_a_silent_loss_is_refused_unless_the_stack_has_it(lab, name):
    given = source(*LOSES_SOMETHING[name])
    [fault] = await errors(lab.plan(given))
    assert fault.location.line
    assert fault.hint
    await lab.apply(HOT)
    assert await errors(lab.plan(given)) == [fault]
    await lab.apply(lenient(given))
    assert fault._replace(warning=True) in (await lab.plan(given)).warnings
    assert (await lab.plan(existing=True)).empty
    if fault.location.file == "<template>":
        text = given.files["<template>"]
        assert (await lab.plan(text + "# edited")).empty


@pytest.mark.parametrize(
    "texts",
    [
        ["description: a\ndescription: b"],
        [resource("OS::Heat::Value", "{value: a, value: 'a'}")],
        ["parameters: {p: {type: string, label: a}, p: {type: string, default: a}}"],
        [cfn("CreationPolicy: {}")],
        [cfn("UpdateReplacePolicy: Delete")],
        [cfn("Comment: a")],
        [STRING, "parameter_defaults: {of_another_template: a}"],
        [ONE, KEPT.replace("database", "of_another_template")],
    ],
)
async def test_what_loses_nothing_is_a_warning(texts):
    assert len((await validate(source(*texts))).warnings) == 1


async def test_a_mistake_that_was_only_written_is_new_when_it_comes_into_use(lab):
    guarded = STRING + config("{if: [{equals: [{get_param: p}, b]}, 0755, a]}")
    await lab.apply(source(guarded))
    assert await errors(lab.plan(existing=True, parameters={"p": "b"}))
    overridden = source(STRING, "parameters: {p: 0755}")
    await lab.apply(overridden, parameters={"p": "c"})
    assert await errors(lab.plan(overridden))


async def test_an_adopted_stack_is_applied_from_the_files_that_made_it(lab):
    nested = resource("lib/inner.yaml", "{p: NO}")
    files = {
        "main.yaml": HOT + STRING + nested + nested + output(replaced("1.10")),
        "lib/inner.yaml": HOT + STRING + config("0755"),
        "env.yaml": "parameters: {p: a, p: 0123}",
    }
    given = Source("main.yaml", files, ("env.yaml",))
    await lab.apply(lenient(given))
    await (await lab.engine.adopt("s", await lab.engine.abandon("s"))).outputs()
    plan = await lab.plan(given)
    assert (plan.empty, len(plan.warnings)) == (True, 6)
    changed = files | {"main.yaml": files["main.yaml"].replace("1.10", "1.20")}
    assert len(await errors(lab.plan(replace(given, files=changed)))) == 1


async def test_a_failed_stack_is_recovered_with_its_mistakes(lab):
    failing = resource("OS::Heat::TestResource", "{value: 0755, fail: true}")
    await lab.attempt(lenient(source(failing)))
    run = await lab.engine.recover("s")
    assert (await run.wait()).phase == "failed"
    assert (await lab.statuses())["r"] == "CREATE_FAILED"


def test_a_typo_is_much_closer_than_a_similar_name():
    slips = TypoMatcher(["db_password", "net1", "zone_a", "server"])
    for word in ("DbPassword", "db-password", "db_pasword", "db_passsword", "db_passwrod"):
        assert slips.intended_name(word) == "db_password"
    for word in ("net2", "net11", "zone_b", "servers", "web_password", ""):
        assert slips.intended_name(word) is None
