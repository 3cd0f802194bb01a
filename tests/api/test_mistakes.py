from tests.api.support import hot

TEMPLATE = """\
heat_template_version: wallaby
parameters: {mode: {type: string, default: 0755}, word: {type: string, default: a}}
outputs: {lost: {value: 1}}
outputs: {o: {value: [{get_param: mode}, {get_param: word}]}}
"""


async def test_what_heat_accepts_keeps_its_meaning(api):
    assert (await api.post("/validate", json={"template": TEMPLATE})).status_code == 200
    url = await api.create(hot())
    await api.change("PUT", url, {"template": TEMPLATE, "environment": "parameters: {word: NO}"})
    assert (await api.tenant.outputs("web"))["o"].value == ["493", "False"]
