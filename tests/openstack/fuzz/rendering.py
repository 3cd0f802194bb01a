"""Writes the templates of a design."""

from tests.openstack.fuzz.design import (
    address,
    group_of,
    is_reference,
    lineage,
    mentioned,
    node,
    parting,
    properties_of,
)
from tests.openstack.fuzz.kinds import KINDS

SPELLINGS = {
    "name": "a resource is referred to by its name, if it has one",
    "id": "an object that the project starts with is referred to by its ID",
    "text": "numbers and booleans are quoted",
    "synonym": "the property's `synonyms` are used",
    "former": "the property has its former name",
    "default": "a property that is not set is written with its default",
    "alias": "the type has its old name",
}
ROOT = "stack.yaml"


def render(design, given=None):
    """The templates by file name. `given` is that of the `Project` that they are for."""
    return _Renderer(design, given or {}).files()


def names_used(design):
    """The key that is meant, for each resource and each name by which it refers to another."""
    renderer = _Renderer(design, {})
    renderer.files()
    return renderer.names


def _file(place):
    return f"{place}.yaml" if place else ROOT


class _Renderer:
    def __init__(self, design, given):
        self._design, self._given = design, given
        self.names = {}
        self._templates = {
            place: {"heat_template_version": "2021-04-16", "resources": {}}
            for place in ("", *design["places"])
        }
        self._definitions = {}
        self._arguments = {place: {} for place in design["places"]}
        """What each place's parent passes to it."""

    def files(self):
        design = self._design
        for key in design["resources"]:
            for each in lineage(design, key):
                parent = node(design, each).get("place", node(design, each).get("within"))
                resources = self._templates[parent]["resources"]
                self._definitions[each] = resources.setdefault(node(design, each)["name"], {})
        for key in design["resources"]:
            self._define_resource(key)
        for key, place in design["places"].items():
            self._define_place(key, place)
        return {
            _file(place): template
            for place, template in self._templates.items()
            if not self._is_inline(place)
        }

    def _is_inline(self, place):
        return self._design["places"].get(place, {}).get("inline", False)

    def _define_resource(self, key):
        design, resource = self._design, self._design["resources"][key]
        kind, spelling, properties = KINDS[resource["kind"]], resource["spelling"], {}
        for name, prop in kind.props.items():
            how = spelling.get(name)
            value = resource["properties"].get(name, prop.default if how == "default" else None)
            if value is not None:
                written = self._name(key) if name == "name" else self._write(key, prop, how, value)
                properties[(how == "former" and prop.formerly) or name] = written
        is_alias = spelling.get("type") == "alias" and kind.alias
        self._definitions[key] |= {"type": is_alias or kind.type, "properties": properties}

        own = (design, key, resource["properties"])
        for other in kind.depends_on(*own):
            self._depend(key, other)
        for other in kind.needs(*own):
            if not (
                self._is_plain(key, resource["place"]) and self._is_plain(other, resource["place"])
            ):
                self._depend(key, other)

    def _is_plain(self, key, place):
        """Whether a resource is in a place, and refers only within it, by `get_resource`.

        Between two such resources, the engine finds an implicit dependency by itself.
        """
        resources = self._design["resources"]
        places = {
            resources[each]["place"] for each in (key, *mentioned(resources[key]["properties"]))
        }
        return places == {place} and "name" not in resources[key]["spelling"].values()

    def _define_place(self, key, place):
        definition = {"type": _file(key), "properties": self._arguments[key]}
        if place.get("inline"):
            [definition] = self._templates[key]["resources"].values()
        if "count" in place:
            definition = {
                "type": "OS::Heat::ResourceGroup",
                "properties": {"count": place["count"], "resource_def": definition},
            }
        if "rolling" in place:
            definition["update_policy"] = {"rolling_update": dict(place["rolling"])}
        self._definitions[key] |= definition

    def _depend(self, key, other):
        shared, own, theirs = parting(self._design, key, other)
        listed = self._definitions[own[shared]].setdefault("depends_on", [])
        if (name := node(self._design, theirs[shared])["name"]) not in listed:
            listed.append(name)

    def _name(self, key):
        """The name of a resource's object. Each member of a group has its own."""
        resource = self._design["resources"][key]
        name, place = resource["properties"]["name"], resource["place"]
        if not group_of(self._design, key):
            return name
        index = self._pass(place, "index", "%index%")
        return f"{name}-{index}" if self._is_inline(place) else {"list_join": ["-", [name, index]]}

    def _write(self, key, prop, how, value):
        if isinstance(value, list):
            return [self._write(key, prop, how, each) for each in value]
        if isinstance(value, int) and how == "text":
            return str(value).lower()
        if not isinstance(value, dict):
            return prop.synonyms.get(value, value) if how == "synonym" else value
        if "given" in value:
            name = value["given"]
            found = self._given.get(name, {"name": name, "id": f"ID of {name}"})
            return found["id" if how == "id" else "name"]
        if "in" in value:
            subnet = self._design["resources"][value["in"] or key]
            return address(subnet["properties"], value["host"])
        if is_reference(value):
            return self._refer(key, value, by_name=how == "name" and prop.by_name)
        return {name: self._write(key, prop, how, each) for name, each in value.items()}

    def _refer(self, key, reference, by_name):
        design, [other] = self._design, mentioned(reference)
        target, attribute = design["resources"][other], reference.get("attr")
        has_name = "name" in properties_of(design, reference)
        if by_name and has_name and not attribute:
            if target["place"] != design["resources"][key]["place"]:
                self._depend(key, other)
            self.names[key, target["properties"]["name"]] = other
            return self._name(other)
        value = (
            {"get_attr": [target["name"], *attribute]}
            if attribute
            else {"get_resource": target["name"]}
        )
        label = "_".join([other, *(attribute or ["id"])[:1]])
        shared, own, theirs = parting(design, key, other)
        for place in reversed(theirs[shared:-1]):
            self._templates[place].setdefault("outputs", {})[label] = {"value": value}
            value = {"get_attr": [design["places"][place]["name"], label]}
        for place in own[shared:-1]:
            value = self._pass(place, label, value)
        return value

    def _pass(self, place, label, value):
        """Pass a value into a place, and return what reads it there."""
        if self._is_inline(place):
            return value
        self._templates[place].setdefault("parameters", {})[label] = {"type": "string"}
        self._arguments[place][label] = value
        return {"get_param": label}
