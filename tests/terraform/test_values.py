"""The forms of a value, and the state that is proposed to a provider."""

import msgpack
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stoker.plugin import UNKNOWN
from stoker_terraform.proposed import proposed_state
from stoker_terraform.protobuf import Message, encode
from stoker_terraform.schema import Field, Type, decode_type
from stoker_terraform.values import from_template, pack, to_template, unpack

TEXT, DYNAMIC = Type("string"), Type("dynamic")
RULE = Type(
    "object", fields={"port": Field(TEXT), "id": Field(TEXT, computed=True)}, is_nested=True
)
SCALARS = st.none() | st.booleans() | st.integers() | st.text() | st.sampled_from([0.1, -2.5e-9])
JSON = st.recursive(SCALARS, lambda e: st.lists(e) | st.dictionaries(st.text(), e), max_leaves=8)


@settings(derandomize=True, max_examples=60)
@given(JSON)
def test_any_value_passes_through_a_dynamic_attribute(value):
    assert (
        to_template(DYNAMIC, unpack(DYNAMIC, pack(DYNAMIC, from_template(DYNAMIC, value)))) == value
    )


@settings(derandomize=True, max_examples=30)
@given(st.integers(0, 2**63), st.binary(), st.text())
def test_a_message_gives_its_fields_back(number, data, text):
    message = Message(encode({1: number, 300: data, 3: text, 4: None}))
    assert (message.integer(1), message.data(300), message.text(3)) == (number, data, text)
    assert 4 not in message


def test_a_block_that_is_left_out_is_empty_and_an_attribute_is_null():
    blocks = Field(Type("list", [RULE]), is_block=True)
    fields = {"many": blocks, "one": Field(RULE, is_block=True), "list": Field(blocks.type)}
    whole = Type("object", fields=fields | {"group": Field(RULE, is_block=True, is_group=True)})
    sent = msgpack.unpackb(pack(whole, from_template(whole, {})))
    assert sent == {"many": [], "one": None, "list": None, "group": {"port": None, "id": None}}


def test_a_set_has_one_order_and_unknown_items_stay_apart():
    texts = decode_type(["set", "string"])
    assert from_template(texts, ["b", "a", "b"]) == from_template(texts, ["a", "b"])
    assert unpack(texts, pack(texts, from_template(texts, [UNKNOWN] * 2))) == [UNKNOWN] * 2


@pytest.mark.parametrize(("kind", "ids"), [("list", ["1", "2"]), ("set", ["2", None])])
def test_a_computed_value_stays_with_its_item(kind, ids):
    prior = [{"port": "22", "id": "1"}, {"port": "80", "id": "2"}]
    wanted = [{"port": "80", "id": None}, {"port": "443", "id": None}]
    proposed = {e["port"]: e["id"] for e in proposed_state(Type(kind, [RULE]), prior, wanted)}
    assert [proposed["80"], proposed["443"]] == ids
