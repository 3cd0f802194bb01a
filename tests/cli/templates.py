"""Small templates, written to the current directory."""

from pathlib import Path

import yaml


def write(name="main.yaml", *, parameters=None, outputs=None, **resources):
    template = {"heat_template_version": "wallaby", "resources": resources}
    if parameters:
        template["parameters"] = parameters
    if outputs:
        template["outputs"] = {key: {"value": value} for key, value in outputs.items()}
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(yaml.safe_dump(template, sort_keys=False))


def resource(kind, **properties):
    return {"type": kind, "properties": properties}


def thing(**properties):
    return resource("OS::Heat::TestResource", **properties)


def file(path, content=""):
    return resource("Local::File", path=path, content=content)


def group(count, member):
    return resource("OS::Heat::ResourceGroup", count=count, resource_def=member)


def text(default=None, **more):
    return {"type": "string", **({} if default is None else {"default": default}), **more}


def write_web():
    """`web/N/server` and `db`, which it comes after."""
    write(
        "member.yaml",
        server=thing(value="up"),
        outputs={"state": {"get_attr": ["server", "output"]}},
    )
    write(
        db=thing(value={"get_param": "size"}),
        web=group(2, {"type": "member.yaml"}) | {"depends_on": "db"},
        parameters={"size": text("small")},
        outputs={"size": {"get_attr": ["db", "output"]}, "count": 2},
    )
