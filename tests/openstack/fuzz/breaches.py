"""Holds what a run did to the cloud against its plan. Each yields a summary and the particulars."""

import json

from tests.openstack.fuzz.by_hand import foreign_things
from tests.openstack.fuzz.design import group_of, moved_path, paths
from tests.openstack.fuzz.kinds import KINDS
from tests.openstack.fuzz.kinds.base import FOREIGN
from tests.openstack.fuzz.snapshot import changed_fields
from tests.openstack.fuzz.validity import requirements


class Update:
    """One run: its plan, the designs and snapshots before and after it, and its requests."""

    def __init__(self, plan, designs, snapshots, writes):
        self.plan, self.writes = plan, writes
        (self.old, self.new), (self.before, self.after) = designs, snapshots

    def _steps(self, paths):
        """The steps at these paths of B, which do more than move a resource."""
        return [each for each in self.plan.steps if each.path in paths and each.op != "keep"]

    def _earlier_steps(self, paths):
        """Likewise for paths of A."""
        return self._steps([moved_path(each, self.plan.edits.moves) for each in paths])

    def _steps_for(self, id):
        """The steps of the resources that own a thing, before the run or after it."""
        before, after = self.before, self.after
        steps = []
        if id in before.things:
            steps += self._earlier_steps(before.owners(before.things[id]))
        if id in after.things:
            steps += self._steps(after.owners(after.things[id]))
        if id not in before.things:
            steps += self._earlier_steps(before.implying(after.ends(after.things[id])))
        elif id not in after.things:
            steps += self._steps(after.implying(before.ends(before.things[id])))
        return steps

    def unlisted(self):
        """What was deleted, rebuilt, changed or made without a step that says so."""
        for id, old in self.before.things.items():
            if what := self._unlisted_change(old):
                yield what, f"{old.noun} {id} of {self.before.owners(old)}"
        for id, new in self.after.things.items():
            owners = self.after.owners(new)
            if not (id in self.before.things or self._steps_for(id) or self._may_be_new(owners)):
                yield f"a {new.noun} was made", f"{new.noun} {id} of {owners}"
        for write in self.writes:
            if thing := self._unlisted_target(write):
                yield f"a {thing.noun} was written to", write

    def _unlisted_change(self, old):
        steps, new = self._steps_for(old.id), self.after.things.get(old.id)
        if new is None:
            if old.id in self.before.paths or old.noun == "volume":
                is_listed = any(step.harm in ("delete", "replace") for step in steps)
            else:
                # A link, or a part with no data, may go in an update or along with an end.
                gone = self.before.things.keys() - self.after.things.keys()
                is_listed = steps or gone & {*old.holders}
            return "" if is_listed else f"a {old.noun} was deleted"
        if self._was_rebuilt(old.id) and not any(each.erases for each in steps):
            return f"a {old.noun} was rebuilt"
        fields = changed_fields(old, new) - self._named(old, steps)
        return f"{', '.join(sorted(fields))} of a {old.noun} changed" if fields else ""

    def _unlisted_target(self, write):
        """The object of a request that no step accounts for. Its effect may have been undone."""
        _, path, body = write.split(" ", 2)
        ids = [each for each in path.split("/") if each in self.before.things]
        if ids and not path.endswith(ids[-1]):  # an action, which may join it to another object
            ids += [each for each in body.split('"') if each in self.before.things]
        for id in ids:
            users = self.after.users(id)
            if self._earlier_steps(self.before.users(id)) or self._steps(users):
                return None
            if self._may_be_new(users):
                return None
        return self.before.things[ids[0]] if ids else None

    def _may_be_new(self, paths):
        """Whether a path is in a nested stack whose members the plan could not list.

        A rollout's spare is like each member of its group, and uses what they use.
        """
        stacks = tuple(
            f"{each.path.rpartition('/')[0] if 'spare' in each.reason else each.path}/"
            for each in self.plan.steps
            if each.open
        )
        return any(path.startswith(stacks) for path in paths)

    def _was_rebuilt(self, id):
        old, new = self.before.things[id].fields, self.after.things[id].fields
        return old.get("rebuilds") != new.get("rebuilds")

    def _named(self, thing, steps):
        """The fields that the steps allow to change."""
        if not steps:
            return set()
        kinds = [kind for kind in KINDS.values() if steps[-1].type in (kind.type, kind.alias)]
        # An object whose name is its ID may be a new one in the place of the old.
        is_new = thing.fields.get("name") == thing.id and any(each.destroys for each in steps)
        if (
            is_new
            or thing.id not in self.before.paths
            or not kinds
            or any(each.released_for for each in steps)
        ):
            return {*thing.fields, *self.after.things[thing.id].fields}
        props = {name: prop for kind in reversed(kinds) for name, prop in kind.props.items()}
        names = {each.name for step in steps for each in step.differences} & props.keys()
        anywhere = {each.name for step in self.plan.steps for each in step.differences}
        names |= {name for name, prop in props.items() if prop.inherited and name in anywhere}
        return {field for name in names for field in (name, *props[name].sets)}

    def lost(self):
        """After a rollback: what is gone or rebuilt, though no step was to harm it."""
        for id, path in self.before.paths.items():
            is_lost = id not in self.after.things or self._was_rebuilt(id)
            if is_lost and not any(each.destroys for each in self._earlier_steps([path])):
                yield f"a {self.before.things[id].noun} was lost", path

    def foreign_lost(self):
        """What another tool added that is gone, from an object that is still there.

        It is drift, so a refresh may remove it if the plan shows that very key or rule.
        """
        kept = {each.id for each in foreign_things(self.after)}
        for thing in foreign_things(self.before):
            is_key = thing.id in self.before.paths
            holder = thing.id if is_key else thing.holders[0]
            shown = (each.old for step in self._steps_for(holder) for each in step.differences)
            if self.plan.edits.refresh and FOREIGN in str(list(shown)):
                continue
            if thing.id not in kept and holder in self.after.things:
                by = "a refresh" if self.plan.edits.refresh else "an update"
                yield (
                    f"{by} removed a {f'key of a {thing.noun}' if is_key else thing.noun}",
                    thing.id,
                )

    def needless(self):
        """What was destroyed though it, and all that it requires, mean the same in A and B."""
        for key in self.old["resources"]:
            if not self._is_same(key):
                continue
            for path in paths(self.old, key)[: len(paths(self.new, key))]:
                id = self.before.ids[path]
                if id not in self.before.things or any(
                    each.deleted_for for each in self._steps_for(id)
                ):
                    continue
                if id not in self.after.things or self._was_rebuilt(id):
                    yield f"a {self.before.things[id].noun}", f"{path}: {self._steps_for(id)}"

    def _is_same(self, key):
        old, new = self.old, self.new
        if key not in new["resources"] or _meaning(old, key) != _meaning(new, key):
            return False
        moved = (moved_path(each, self.plan.edits.moves) for each in paths(old, key))
        if any(one != other for one, other in zip(moved, paths(new, key), strict=False)):
            return False
        if any(each.deleted_for for each in self._steps(paths(new, key))):
            return False
        required = set(requirements(old, key))
        return required == set(requirements(new, key)) and all(map(self._is_same, required))


def _meaning(design, key):
    resource = design["resources"][key]
    props = KINDS[resource["kind"]].props
    return bool(group_of(design, key)), {
        name: sorted(map(json.dumps, value))
        if isinstance(value, list) and not props[name].ordered
        else value
        for name, value in resource["properties"].items()
    }
