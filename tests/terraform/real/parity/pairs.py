"""Draws pairs of designs, and writes them for either tool.

A design is a map from each resource's name to its type and its properties.
"""

import copy
import random
from typing import NamedTuple

from tests.terraform.real.parity.kinds import KINDS, Ref


class Link(NamedTuple):
    """An attribute of one resource."""

    name: str
    attribute: str


def draw_pair(seed, providers):
    drawing = _Drawing(seed, [each for each in KINDS if provider_of(each) in providers])
    for _ in range(drawing.random.randint(1, 3)):
        drawing.add()
    first = copy.deepcopy(drawing.design)
    while drawing.design == first:
        for _ in range(drawing.random.randint(1, 3)):
            changes = [drawing.change] * 6 + [drawing.add, drawing.remove]
            drawing.random.choice(changes if drawing.design else [drawing.add])()
    return first, drawing.design


def provider_of(type):
    return type.partition("_")[0]


class _Drawing:
    def __init__(self, seed, types):
        self.random, self._seed, self._types = random.Random(seed), seed, types
        self.design, self._count = {}, 0

    def add(self, type=None, user=None):
        type = type or self.random.choice(self._types)
        properties = {name: self._value(each, user) for name, each in KINDS[type].items()}
        self._count += 1
        self.design[name := f"r{self._seed}n{self._count}"] = type, properties
        return name

    def change(self):
        type, properties = self.design[name := self.random.choice([*self.design])]
        key = self.random.choice([*properties])
        properties[key] = self._value(KINDS[type][key], name)

    def remove(self):
        for name in self._with_dependants(self.random.choice([*self.design])):
            del self.design[name]

    def _value(self, choices, owner):
        usable = [each for each in choices if not isinstance(each, Ref) or each.type in self._types]
        if not isinstance(value := self.random.choice(usable), Ref):
            return value
        later = self._with_dependants(owner) if owner else ()
        fitting = [
            n for n, (type, _) in self.design.items() if type == value.type and n not in later
        ]
        is_new = not fitting or self.random.random() < 0.2
        return Link(
            self.add(value.type, owner) if is_new else self.random.choice(fitting), value.attribute
        )

    def _with_dependants(self, name):
        names = [name]
        for each in names:
            names += [
                n for n in self.design if each in requirements(self.design, n) and n not in names
            ]
        return names


def requirements(design, name):
    return [each.name for each in design[name][1].values() if isinstance(each, Link)]


def _written(name, properties, tool, refer):
    def write(value):
        if isinstance(value, Link):
            return refer(value)
        number = name.partition("n")[2]
        return (
            value.replace("@", tool + name).replace("#", number)
            if isinstance(value, str)
            else value
        )

    return {key: write(each) for key, each in properties.items() if each is not None}


def as_template(design, configurations):
    resources = {
        name: {"type": f"TF::Provider::{name}", "properties": each}
        for name, each in configurations.items()
    }
    for name, (type, properties) in design.items():
        own = _written(name, properties, "s", lambda link: {"get_attr": [*link]})
        if provider_of(type) in configurations:
            own["provider"] = {"get_resource": provider_of(type)}
        resources[name] = {"type": f"TF::{type}", "properties": own}
    return {"heat_template_version": "wallaby", "resources": resources}


def as_configuration(design, configurations):
    def refer(link):
        return f"${{{design[link.name][0]}.{link.name}.{link.attribute}}}"

    resources = {}
    for name, (type, properties) in design.items():
        resources.setdefault(type, {})[name] = _written(name, properties, "t", refer)
    return {"resource": resources} | ({"provider": configurations} if configurations else {})
