"""Makes small changes to the handlers of three sound plugins, and lists those that the kit passes.

python -m tests.kit.mutants
"""

import ast
import asyncio
import copy
import inspect

from stoker.testing import Kit, Violation
from tests.kit.plugins import over_http, over_sdk, over_sql

PLUGINS = over_http, over_sql, over_sdk
_OPPOSITES = {ast.Eq: ast.NotEq, ast.Is: ast.IsNot, ast.IsNot: ast.Is}


async def contract(plugin, cls, faults=None):
    options, fail = plugin.setup()
    async with Kit(**options, timeout=60) as kit:
        first, then = cls(name="a", size=1), cls(name="b", size=2)
        return await kit.check_contract(first, then, fail=fail, faults=faults)


def _code(text):
    return ast.parse(text).body[0]


def _replacements(node):
    """Yield each node that is to take the place of one, in turn."""
    if isinstance(node, ast.Expr | ast.Raise | ast.If | ast.For):
        yield ast.Pass()
    if isinstance(node, ast.Return):
        yield from (_code(f"return {value}") for value in (None, True, False))
    if isinstance(node, ast.Expr | ast.Return) and "await" in ast.unparse(node):
        for handling in ("pass", "raise NotFound('')"):
            yield _code(f"try: {ast.unparse(node)}\nexcept Exception: {handling}")
    if isinstance(node, ast.Assign) and "await" in ast.unparse(node):
        for handling in ("return None", "raise NotFound('')"):
            yield _code(f"try: {ast.unparse(node)}\nexcept Exception: {handling}")
        yield _code(f"for _ in '12': {ast.unparse(node)}")
    if isinstance(node, ast.Compare):
        yield ast.Compare(node.left, [_OPPOSITES[type(node.ops[0])]()], node.comparators)
        yield from map(ast.Constant, (True, False))
    if isinstance(node, ast.UnaryOp):
        yield node.operand
    if isinstance(node, ast.BoolOp):
        yield ast.BoolOp(ast.Or(), node.values)
    if isinstance(node, ast.Attribute) and ast.unparse(node) in ("ctx.token", "ctx.id"):
        yield _code("self.name").value
    if isinstance(node, ast.Attribute) and ast.unparse(node) == "self.size":
        yield ast.Constant(1)


class _Replace(ast.NodeTransformer):
    def __init__(self, old, new):
        self._old, self._new = old, new

    def visit(self, node):
        return self._new if node is self._old else self.generic_visit(node)


def mutants(plugin):
    """Yield a description of each change, and the class that has it."""
    sound = ast.parse(inspect.getsource(plugin.Thing))
    for at, method in enumerate(sound.body[0].body):
        for number, node in enumerate(ast.walk(method)):
            for new in _replacements(node) if isinstance(method, ast.AsyncFunctionDef) else ():
                before, after = (" ".join(ast.unparse(each).split()) for each in (node, new))
                if before == after:
                    continue
                tree = copy.deepcopy(sound)
                old = list(ast.walk(tree.body[0].body[at]))[number]
                names = {**vars(plugin), "NotFound": over_sql.NotFound}
                exec(ast.unparse(_Replace(old, new).visit(tree)), names)
                yield f"{method.name}: {before}  =>  {after}", names["Thing"]


async def _is_caught(plugin, cls):
    try:
        await contract(plugin, cls)
    except Violation:
        return True
    return False


if __name__ == "__main__":
    for plugin in PLUGINS:
        results = [(what, asyncio.run(_is_caught(plugin, cls))) for what, cls in mutants(plugin)]
        survivors = [what for what, is_caught in results if not is_caught]
        print(f"{plugin.__name__}: {len(results) - len(survivors)} of {len(results)} are caught")
        print(*(f"  {what}\n" for what in survivors), sep="", end="", flush=True)
