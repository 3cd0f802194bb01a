"""yaql, held to the limits.

The library bounds the length of one collection and the shallow size of one result, once it is
made. That stops neither nested loops, nor `pow(9, 999999999)`, nor a list that holds itself twice
at each of forty levels. So each of its functions is wrapped, to be charged for time and memory.
"""

from __future__ import annotations

import functools
import math
import re
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Set
from contextvars import ContextVar
from typing import Any

import yaql
from yaql.language import exceptions

from stoker.plugin.values import Json
from stoker.template.data import ITEM_SIZE, NUMBER_BITS, quote, text_size
from stoker.template.limits import Limits
from stoker.template.report import FunctionError

_PARSING = threading.Lock()  # the lexer and the parser keep their state in themselves
_BUDGET: ContextVar[_Budget] = ContextVar("budget")


class _Budget:
    """The memory and the processor time that one yaql evaluation has left."""

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self._bytes_left = limits.yaql_memory
        self._deadline = time.thread_time() + limits.yaql_ms / 1000
        self._sizes: dict[int, tuple[int, object]] = {}  # holds the object, so its id stays its own

    def seconds_left(self) -> float:
        left = self._deadline - time.thread_time()
        if left <= 0:
            raise TimeoutError
        return left

    def require_space(self, size: int) -> None:
        if size > self._bytes_left:
            raise exceptions.MemoryQuotaExceededException

    def spend(self, size: int) -> None:
        self.require_space(size)
        self._bytes_left -= size

    def charge_for(self, value: object) -> int:
        """Charge for the parts not met before. Returns the size with shared parts written out."""
        if isinstance(value, int) and value.bit_length() > NUMBER_BITS:
            raise OverflowError
        if not isinstance(value, str | tuple | list | Set | Mapping):
            return 0
        if id(value) in self._sizes:
            return self._sizes[id(value)][0]
        if isinstance(value, str):
            size = text_size(value)
            self.spend(size + ITEM_SIZE)
        else:
            parts = [*value, *value.values()] if isinstance(value, Mapping) else value
            self.spend(ITEM_SIZE * (len(parts) + 1))
            self.seconds_left()
            size = ITEM_SIZE * len(parts) + sum(map(self.charge_for, parts))
        if size > self.limits.yaql_memory:
            raise exceptions.MemoryQuotaExceededException
        self._sizes[id(value)] = (size, value)
        return size

    def metered_items(self, items: Iterator[object]) -> Iterator[object]:
        for item in items:
            self.seconds_left()
            self.spend(ITEM_SIZE + self.charge_for(item))
            yield item


class _TimedPattern:
    """A stand-in for `re.Pattern` whose matches have a time limit, which `re` cannot give."""

    __class__ = re.Pattern  # type: ignore[assignment]  # what yaql's overloads test for

    def __init__(self, pattern: str, flags: int = 0) -> None:
        import regex

        # `regex` writes counted repeats out as it compiles them.
        counts = re.findall(r"([)}]?)\s*\{(\d{1,12})(?=[,}])", pattern)
        flat = len(pattern) + sum(int(count) for _, count in counts)
        nested = math.prod(max(int(count), 1) for group, count in counts if group)
        _BUDGET.get().require_space(4 * ITEM_SIZE * flat * nested)
        self._pattern = regex.compile(pattern, flags)

    def search(self, text: str) -> Any:
        return self._pattern.search(text, timeout=_BUDGET.get().seconds_left())

    def finditer(self, text: str) -> Any:
        return self._pattern.finditer(text, timeout=_BUDGET.get().seconds_left())

    def split(self, text: str, most: int) -> Any:
        self._require_space(text, ITEM_SIZE, self._pattern.groups)
        return self._pattern.split(text, most, timeout=_BUDGET.get().seconds_left())

    def sub(self, new: Any, text: str, most: int) -> Any:
        budget = _BUDGET.get()
        if isinstance(new, str):
            self._require_space(text, text_size(new), new.count("\\"))
            return self._pattern.sub(new, text, most, timeout=budget.seconds_left())

        def charged(match: Any) -> Any:
            budget.spend(budget.charge_for(piece := new(match)))
            return piece

        return self._pattern.sub(charged, text, most, timeout=budget.seconds_left())

    def _require_space(self, text: str, each: int, groups: int) -> None:
        size = 0
        for match in self.finditer(text):
            size += each + ITEM_SIZE + groups * (ITEM_SIZE + max(b - a for a, b in match.regs))
            _BUDGET.get().require_space(size)


def _regex(_: Any, pattern: str, ignore_case: bool, multi_line: bool, dot_all: bool) -> Any:
    flags = re.I * bool(ignore_case) | re.M * bool(multi_line) | re.S * bool(dot_all)
    return _TimedPattern(pattern, int(flags))


def _matches(_: Any, text: str, pattern: str) -> bool:
    return _TimedPattern(pattern).search(text) is not None


def _pow(original: Any, base: Any, exponent: Any, modulus: Any = None) -> Any:
    whole = isinstance(base, int) and isinstance(exponent, int)
    if whole and modulus is None and (abs(base).bit_length() - 1) * exponent > NUMBER_BITS:
        raise OverflowError
    return original(base, exponent, modulus)


def _limit_digits(original: Any, number: Any, digits: int = 0) -> Any:
    if abs(digits) > NUMBER_BITS:
        raise OverflowError
    return original(number, digits)


def _join(original: Any, first: Any, second: Any, as_text: Any) -> str:
    separator, items = (first, second) if isinstance(first, str) else (second, first)
    texts = list(map(as_text, items))
    _BUDGET.get().require_space(sum(map(text_size, texts)) + len(texts) * text_size(separator))
    return str(separator.join(texts))


def _replace(_: Any, text: str, old: str, new: str, most: int = -1) -> str:
    _BUDGET.get().require_space(len(text) + text.count(old) * text_size(new))
    return text.replace(old, new, most)


def _replace_each(_: Any, text: str, as_text: Any, table: Any, most: int = -1) -> str:
    for old, new in table.items():
        text = _replace(_, text, as_text(old), as_text(new), most)
    return text


def _split(original: Any, text: str, separator: str | None = None, *rest: Any) -> Any:
    _BUDGET.get().require_space(ITEM_SIZE * (text.count(separator) if separator else len(text)))
    return original(text, separator, *rest)


def _multiplied(original: Any, left: Any, right: Any, engine: Any) -> Any:
    items, times = (right, left) if isinstance(left, int) else (left, right)
    _BUDGET.get().require_space(ITEM_SIZE * len(items) * times)
    return original(left, right, engine)


def _characters(original: Any, text: str) -> Any:
    _BUDGET.get().require_space(ITEM_SIZE * len(text))
    return original(text)


# The library's functions that can do too much in one call, by module and name.
GUARDS: Mapping[str, Callable[..., Any]] = {
    "collections.list_by_int": _multiplied,
    "collections.int_by_list": _multiplied,
    "math.pow_": _pow,
    "math.round_": _limit_digits,
    "math.shift_bits_left": _limit_digits,
    "strings.join": _join,
    "strings.join_": _join,
    "strings.replace": _replace,
    "strings.replace_with_dict": _replace_each,
    "strings.split": _split,
    "strings.right_split": _split,
    "strings.to_char_array": _characters,
    "regex.regex": _regex,
    "regex.matches_": _matches,
    "regex.matches_operator_string": _matches,
    "regex.not_matches_operator_string": lambda *args: not _matches(*args),
}


def _metered(function: Any) -> Any:
    guard = GUARDS.get(f"{function.__module__.rpartition('.')[2]}.{function.__name__}")
    call = functools.partial(guard, function) if guard else function

    def metered(*args: Any, **kwargs: Any) -> Any:
        budget = _BUDGET.get()
        budget.seconds_left()
        result = call(*args, **kwargs)
        # The library's own iterators can be read twice, or sorted again, and must stay as they are.
        if isinstance(result, Iterator) and type(result).__module__ in ("builtins", "itertools"):
            return budget.metered_items(result)
        budget.charge_for(result)
        return result

    return metered


@functools.cache
def _library() -> tuple[Any, Any]:
    layer = context = yaql.create_context(yaqlized=False)
    while layer is not None:
        for overloads in layer._functions.values():
            for definition in overloads:
                definition.payload = _metered(definition.payload)
        layer = layer.parent
    return yaql.YaqlFactory().create(), context


@functools.lru_cache(maxsize=512)
def parse(expression: str, limits: Limits) -> Any:
    if len(expression) > limits.yaql_length:
        raise FunctionError(f"the expression's length is {limits.past('yaql_length')}")
    options = {
        "yaql.limitIterators": limits.yaql_iterations,
        "yaql.memoryQuota": limits.yaql_memory,
    }
    with _PARSING:
        return _library()[0](expression, options)


def evaluate(statement: Any, data: Json, limits: Limits) -> object:
    token = _BUDGET.set(_Budget(limits))
    try:
        return statement.evaluate(data, _library()[1].create_child_context())
    except TimeoutError:
        raise FunctionError(f"its time is {limits.past('yaql_ms')} milliseconds") from None
    except exceptions.MemoryQuotaExceededException:
        raise FunctionError(f"its values are {limits.past('yaql_memory')} bytes") from None
    except exceptions.CollectionTooLargeException:
        raise FunctionError(f"a collection is {limits.past('yaql_iterations')} items") from None
    except OverflowError:
        raise FunctionError(
            f"a number is too large; integers have at most {NUMBER_BITS} bits"
        ) from None
    except RecursionError:
        raise FunctionError("the expression is nested too deeply") from None
    finally:
        _BUDGET.reset(token)


def explain(error: Exception) -> str:
    """Why an expression failed. It may quote the data."""
    if isinstance(error, KeyError) and error.args:
        return f"there is no key {quote(error.args[0])}"
    if isinstance(error, StopIteration):
        return "a collection does not have the item that is asked for"
    return str(error)[:300] or type(error).__name__
