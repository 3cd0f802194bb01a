"""What a stack has many of does not make each of its resources cost more. Calls are counted."""

import base64
import difflib
import hashlib
from collections import Counter

import pytest

from stoker import InvalidInput, secrecy
from stoker.converge.runtime import secrets
from stoker.converge.walk.values import ObjectValue
from stoker.plugin import did_you_mean
from stoker.render import plans
from stoker.template import Files, Registry, registry
from tests.engine.support import attr, hot, of, value

N = 40


@pytest.fixture
def calls(monkeypatch):
    """Gives a function that starts to count the calls of a method or a function."""

    def watch(owner, name):
        counter, real = Counter(), getattr(owner, name)

        def counted(*args, **kwargs):
            counter.update([name])
            return real(*args, **kwargs)

        monkeypatch.setattr(owner, name, counted)
        return counter.total

    return watch


def group(member):
    return of("OS::Heat::ResourceGroup", count=N, resource_def=member)


async def test_a_secret_is_not_spelt_out_for_each_resource(lab, calls):
    hidden = {f"p{n}": {"type": "string", "hidden": True, "default": f"pw-{n}"} for n in range(N)}
    await lab.apply(hot({}, hidden, **{f"r{n}": value("a") for n in range(N)}))
    spelt = calls(secrets, "_spellings")
    await lab.apply(hot({}, hidden, **{f"r{n}": value("b") for n in range(N)}))
    assert 0 < spelt() <= 5 * N


@pytest.mark.parametrize("others", [0, 200])
@pytest.mark.parametrize("kind", [list, secrets.IndexedSecrets])
def test_few_and_many_secrets_are_masked_alike(kind, others):
    hidden = ["hunter2", "ter2 and", "ab", 8080, {"key": "a b/c"}, "password", "xyxy"]
    hidden = kind([*hidden, *(f"unused-{n}" for n in range(others))])
    text = "hunter2 and ab, cab, 18080, a%20b%2Fc, 5f4dcc3b5aa765d61d8327deb882cf99 xyxyxy hunter"
    masked = "* *, cab, 1*, *, * * hunter".replace("*", "******")
    assert secrets.redact(text, [None, hidden]) == masked
    unpadded = base64.b64encode(hashlib.sha384(b"password").digest()).decode()
    assert secrets.redact(f"sha384-{unpadded}", hidden) == "sha384-******"


GROUPS = {
    "group": group(value(1)),
    "scaling": of("OS::Heat::AutoScalingGroup", min_size=N, max_size=N, resource=value(1)),
    "chain": of(
        "OS::Heat::ResourceChain",
        resources=["OS::Heat::Value"] * N,
        resource_properties={"value": 1},
    ),
}


@pytest.mark.parametrize("kind", GROUPS)
async def test_reading_one_reference_reads_one_member(lab, calls, kind):
    read = calls(ObjectValue, "reference")
    odd = {"last": -1, "past": N, "text": "0"}
    outputs = {f"o{n}": attr("g", "refs", n) for n in range(N)} | {"all": attr("g", "refs")}
    outputs |= {name: attr("g", "refs", key) for name, key in odd.items()}
    found = await lab.apply(hot(outputs, g=GROUPS[kind]))
    assert [found[f"o{n}"] for n in range(N)] == found["all"] and len({*found["all"]}) == N
    assert [found[name] for name in odd] == [found["all"][-1], None, None]
    assert read() <= 10 * N


async def test_reading_one_entry_of_a_map_reads_one_member(lab, calls):
    read = calls(ObjectValue, "reference")
    outputs = {str(n): attr("g", "refs_map", str(n)) for n in range(N + 1)}
    found = await lab.apply(hot(outputs | {"all": attr("g", "refs_map")}, g=GROUPS["group"]))
    assert found.pop("all") | {str(N): None} == found
    assert read() <= 10 * N


async def test_an_output_of_secrets_is_gone_through_once_for_all_its_readers(lab, calls):
    inner = hot({"all": attr("g", "value")}, g=group(of("OS::Heat::RandomString")))
    outer = hot({f"o{n}": attr("inner", "all", n) for n in range(N)}, inner=of("inner.yaml"))
    found = await lab.apply(outer, files={"inner.yaml": inner})
    leaves = calls(secrecy, "_leaves")
    plan = await lab.plan(
        outer | {"resources": {**outer["resources"], "v": value(attr("inner", "all", 7))}},
        files={"inner.yaml": inner},
    )
    assert leaves() <= 10 * N
    assert found["o7"] not in str(plan.to_json()) and "******" in str(plan.to_json())


@pytest.mark.parametrize(
    "resource",
    [of("OS::Heat::Valeu"), of("OS::Heat::Value", valeu=1), value(attr("first", "valeu"))],
    ids=["type", "property", "attribute"],
)
async def test_a_hint_is_searched_for_once(lab, calls, resource):
    searches = calls(difflib, "get_close_matches")
    with pytest.raises(InvalidInput) as refused:
        await lab.plan(hot(first=value(1), **{f"r{n}": resource for n in range(N)}))
    assert ["did you mean" in each.hint for each in refused.value.faults] == [True] * N
    assert searches() <= 1


@pytest.mark.parametrize("word", ["wbe_1234_port", "web_1234_prot"])
def test_a_hint_among_many_names_compares_few(calls, word):
    compared = calls(difflib.SequenceMatcher, "set_seq1")
    names = [f"web_{n}_port" for n in range(5000)]
    assert did_you_mean(word, names) == 'did you mean "web_1234_port"?'
    assert compared() < 100


def test_a_resource_is_matched_only_with_patterns_that_start_like_it(calls):
    matched = calls(registry, "fnmatchcase")
    patterns = {f"r{n}_*": {"hooks": ["pre-create"]} for n in range(N)}
    mappings = Registry({}, patterns | {"*_b": {"hooks": ["pre-update"]}})
    assert mappings.hooks("r7_b") == {"pre-create", "pre-update"}
    assert matched() == 2


def test_nested_stacks_share_the_mappings_that_they_inherit(calls):
    own = {f"r{n}": {"leaf": {"A::B": f"C::D{n}"}} for n in range(N)}
    outer, files = Registry({"A::B": "C::D"}, own), Files({"inner.yaml": ""})
    made = calls(Registry, "__init__")
    for n in range(N):
        inner = outer.descend(f"r{n}", outer.resolve("inner.yaml", f"r{n}", "", files))
        found = [inner.resolve("A::B", name, "", files).name for name in ("leaf", "other")]
        assert found == [f"C::D{n}", "C::D"]
    assert made() == 1


async def test_a_list_that_many_members_get_is_compared_and_printed_once(lab, calls):
    files = {"m.yaml": hot({}, {"all": {"type": "json"}, "own": {"type": "string"}})}

    def template(net):
        reader = of("m.yaml", all=attr("a", "value"), own=f"{net}-%index%")
        return hot(a=group(value(f"10.{net}.0.%index%")), b=group(reader))

    await lab.apply(template(1), files=files)
    plan = await lab.plan(template(2), files=files)
    compared = calls(plans, "_line_diff")
    text = plans.plan_text(plan)
    assert text.count("all: as in b/0") == N - 1 and f'"2-{N - 1}"' in text
    assert compared() <= 3 and text.count("\n") < 12 * N
