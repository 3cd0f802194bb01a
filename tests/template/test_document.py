import json

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from stoker.template import EvaluationError, Limits
from stoker.template.document import Document
from tests.template.support import Stack, hot

scalars = st.none() | st.booleans() | st.integers() | st.text(max_size=8) | st.floats(-1e9, 1e9)
values = st.recursive(
    scalars,
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=5), inner, max_size=3)
    ),
    max_leaves=10,
)


def read(text):
    return Document("f.yaml", text, Limits())


def refusal(text):
    with pytest.raises(EvaluationError) as caught:
        read(text)
    return caught.value.fault


@settings(derandomize=True, max_examples=100, deadline=None)
@given(values)
def test_reads_back_what_was_written(value):
    data = {"a": value, "again": value}
    assert read(yaml.safe_dump(data)).data == data
    assert read(json.dumps(data)).data == data


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.text("ab01:-[]{},&*<!|>'\"#? \n\t", max_size=25))
def test_any_text_is_read_or_refused_with_a_line(text):
    try:
        document = read(text)
    except EvaluationError as error:
        assert error.fault.location.line >= 1
    else:
        json.dumps(document.data, allow_nan=False)
        assert document.origin.locate(("a", 0)).line >= 1


@pytest.mark.parametrize(
    "save",
    [lambda t: t, lambda t: "\ufeff" + t, lambda t: t.replace("\n", "\r\n")],
    ids=["clean", "byte-order mark", "CRLF"],
)
@pytest.mark.parametrize(
    ("text", "column"),
    [('a:\n  é: [x,\n      "y\\n"]\n', 7), ('{"a":\n\t{"é": ["x",\n\t\t"y\\n"]}}\n', 3)],
    ids=["YAML", "JSON"],
)
def test_files_as_people_save_them(save, text, column):
    document = read(save(text))
    assert document.data == {"a": {"é": ["x", "y\n"]}}
    assert document.origin.locate(("a", "é", 1)) == ("f.yaml", 3, column, "a.é[1]")


def test_a_path_is_located_as_far_as_it_is_written():
    origin = read("base: &b {x: 1, y: 2}\nuse:\n  <<: [*b]\n  y: 3\n  80: z\n").origin
    assert origin.locate(("use", "x"))[1:] == (1, 11, "use.x")
    assert origin.locate(("use", "y", "deeper"))[1:] == (4, 3, "use.y")
    assert origin.locate(("use", "80")).line == 5


def test_json_with_escaped_pairs_has_positions():
    origin = read('{"a": "\\ud83d\\udd25",\n "b": 1}').origin
    assert origin.locate(("b",))[1:3] == (2, 2)


def test_earlier_merged_maps_win():
    assert read("a: {<<: [{x: 1}, {x: 2, y: 2}], '<<': 3}").data == {"a": {"x": 1, "y": 2, "<<": 3}}


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("a:\n\tb: 1\n", 2, "a tab is used to indent"),
        ("a:\n  b: 1\n \tc: 2\n", 3, "a tab is used to indent"),
        ("a:\xa0b\nc: 1\n", 2, "line 1 has a no-break space"),
        ("```yaml\na: 1\n```\n", 1, "Markdown fence"),
        ("a: 1\n---\nb: 2\n", 2, "second YAML document"),
        ("a: 1\nb: !Ref x\n", 2, "write {Ref: ...}"),
        ("a: 1\nb: {{ name }}\n", 2, "in quotes"),
        ("a: &x [*x]\n", 1, "no anchor"),
        ("a: &x 1\nb: &x 2\n", 2, "already defined"),
        ("é: 1\nb: \x07\n", 2, "U+0007"),
        ("a: 1\nb: .nan\n", 2, "not finite"),
        ("a: 0x" + "f" * 2000, 1, "4096 bits"),
        ('{"a": 1,\n "b": NaN}', 2, "must be finite"),
        ('{"a": 1\n "b": 2}', 2, "not valid JSON"),
        ('{"a": "\\ud800"}', 0, "not valid Unicode"),
    ],
)
def test_refusals_name_the_line_and_the_cause(text, line, words):
    fault = refusal(text)
    assert fault.location.line == line
    assert words in str(fault)


@pytest.mark.parametrize("text", ["password: !hunter2", "password: *hunter2", "password: 'hunter2"])
def test_a_syntax_error_quotes_no_value(text):
    assert "hunter2" not in str(refusal(text))


@pytest.mark.parametrize(
    "text",
    [
        hot("description: a\ndescription: b\n"),
        '{"heat_template_version": "wallaby",\n"description": "a",\n"description": "b"}',
    ],
)
def test_of_a_repeated_key_the_later_wins(text):
    stack = Stack(text)
    [warning] = stack.warnings
    assert (stack.template.description, warning.location.line) == ("b", 3)
    assert "on line 2 is lost" in warning.message
