from pathlib import Path

TEMPLATE = """\
heat_template_version: 2021-04-16
resources: {key: {type: OS::Heat::RandomString}}
outputs: {key: {value: {get_attr: [key, value]}}, plain: {value: hello}}
"""


def test_a_secret_output_is_shown_only_where_it_is_asked_for(stoker):
    Path("t.yaml").write_text(TEMPLATE)
    summary = stoker("apply s -t t.yaml").output
    secret = stoker.json("outputs s")["key"]
    assert stoker.json("apply s -t t.yaml")["outputs"] == {"key": "******", "plain": "hello"}
    assert "hello" in summary and secret not in summary + stoker("show s").output
    assert secret in stoker("outputs s").stdout


def test_plugin_list_folds_a_long_list(stoker):
    listed = stoker("plugin list").stdout
    assert "stoker types --plugin core" in listed and "OS::Heat::None" not in listed


def test_a_path_is_no_name_and_its_pattern_is_told_in_words(stoker):
    manual = stoker("types Local::Directory --markdown").stdout
    row = next(line for line in manual.splitlines() if line.startswith("| `path`"))
    assert "It must be a path, with no null character." in row and "name or an ID" not in row
