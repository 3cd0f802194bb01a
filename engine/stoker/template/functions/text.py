"""Functions that make and take apart text."""

from __future__ import annotations

import json
import math
from urllib.parse import quote, urlencode, urlunsplit

from stoker.plugin.values import UNKNOWN, Json, is_known
from stoker.template.data import ITEM_SIZE, kind_of, one_of, text_size
from stoker.template.expressions import Expr, Function, is_call
from stoker.template.functions.arguments import expect, list_of, whole_number
from stoker.template.report import FunctionError
from stoker.template.scope import FunctionContext


def _as_json(value: Json) -> Json:
    return json.dumps(value, sort_keys=True) if is_known(value) else UNKNOWN


def _joined(context: FunctionContext, delimiter: str, texts: list[str]) -> str:
    narrow = delimiter.isascii() and all(map(str.isascii, texts))
    context.require_space(
        (sum(map(len, texts)) + len(delimiter) * len(texts)) * (1 if narrow else 4)
    )
    return delimiter.join(texts)


def _join(context: FunctionContext, delimiter: Json, items: list[Json]) -> Json:
    expect(delimiter, str, "the delimiter")
    texts = ["" if item is None else item for item in items]
    for item in texts:
        if item is not UNKNOWN and not isinstance(item, str):
            hint = "put it in quotes, or use str_replace" if isinstance(item, int | float) else ""
            raise FunctionError(f"the items must be text, and one is {kind_of(item)}", hint)
    return (
        UNKNOWN if delimiter is UNKNOWN or UNKNOWN in texts else _joined(context, delimiter, texts)
    )


def _join_one(context: FunctionContext, args: Json) -> Json:
    delimiter, items = args
    if items is not None:
        expect(items, list, "what is joined")
    return _join(context, delimiter, [UNKNOWN] if items is UNKNOWN else items or [])


def _join_many(context: FunctionContext, args: Json) -> Json:
    items: list[Json] = []
    for each in filter(None, args[1:]):
        expect(each, list, "what is joined")
        items += [UNKNOWN] if each is UNKNOWN else each
    return _join(
        context, args[0], [_as_json(i) if isinstance(i, list | dict) else i for i in items]
    )


def replacer(*, structures: bool = True, strict: bool = False, empty: bool = True) -> Function:
    """`str_replace`: whether values may be lists and maps, keys unused, and values empty."""

    def as_text(context: FunctionContext, key: str, value: Json) -> Json:
        if not key:
            raise FunctionError("a key of params is empty")
        if not empty and value in (None, "", [], {}):
            raise FunctionError(f"the value of {context.quote(key)} is empty")
        if isinstance(value, list | dict):
            if not structures:
                raise FunctionError(f"the value of {context.quote(key)} must be text or a number")
            return _as_json(value)
        context.as_text(value)
        return value if value is UNKNOWN else "" if value is None else str(value)

    def apply(context: FunctionContext, args: Json) -> Json:
        template, params = args["template"], args["params"]
        expect(template, str, "the template")
        expect(params, dict, "params")
        if params is UNKNOWN:
            return UNKNOWN
        values = {key: as_text(context, key, value) for key, value in params.items()}
        if template is UNKNOWN:
            return UNKNOWN
        pieces = _split_at_keys(context, template, sorted(sorted(values), key=len, reverse=True))
        if strict and (unused := sorted(values.keys() - pieces[1::2])):
            raise FunctionError(
                f"the template does not hold {', '.join(map(context.quote, unused[:20]))}"
            )
        pieces[1::2] = [values[key] for key in pieces[1::2]]
        return UNKNOWN if UNKNOWN in pieces else _joined(context, "", pieces)

    def has_valid_shape(args: Expr) -> bool:
        if not isinstance(args, dict) or not {"template", "params"} <= args.keys():
            return False
        return isinstance(args["params"], dict) or is_call(args["params"])

    return Function(
        apply, "{template: text, params: {key: value, ...}}", has_valid_shape, positional=True
    )


def _split_at_keys(context: FunctionContext, template: str, keys: list[str]) -> list[Json]:
    """Split a template into alternating text and keys. An earlier key takes precedence."""
    pieces = [template]
    effort = len(template) * len(keys) // 32  # searching counts too, for the time that it takes
    context.require_space(effort)
    for key in keys:
        if not (count := template.count(key)):
            continue
        effort += 2 * len(pieces) + 2 * ITEM_SIZE * count
        context.require_space(effort)
        finer: list[str] = []
        done = 0
        for index in [2 * n for n, text in enumerate(pieces[::2]) if key in text]:
            parts = pieces[index].split(key)
            interleaved = [key] * (2 * len(parts) - 1)
            interleaved[::2] = parts
            finer += pieces[done:index] + interleaved
            done = index + 1
        pieces = finer + pieces[done:]
    return pieces


def _pieces(context: FunctionContext, delimiter: Json, text: Json) -> Json:
    expect(text, str, "what is split")
    if delimiter == "":
        raise FunctionError("the delimiter is empty")
    if text is UNKNOWN or delimiter is UNKNOWN:
        return UNKNOWN
    context.require_space(ITEM_SIZE * (text.count(delimiter) if delimiter else len(text) // 2))
    return text.split(delimiter)


def _str_split(context: FunctionContext, args: Json) -> Json:
    if not isinstance(args, list) or len(args) < 2:
        raise FunctionError("it needs a delimiter and a text", f"write {STR_SPLIT.usage}")
    delimiter, text, *rest = args
    if text is None:
        return None
    if delimiter is not None:
        expect(delimiter, str, "the delimiter")
    pieces = _pieces(context, delimiter, text)
    if not rest:
        return pieces
    if rest[0] is UNKNOWN:
        return UNKNOWN
    index = whole_number(rest[0], "the index")
    if pieces is UNKNOWN:
        return UNKNOWN
    if not -len(pieces) <= index < len(pieces):
        hint = "" if context.secret else f"the last piece is number {len(pieces) - 1}"
        raise FunctionError(f"there is no piece {context.quote(index)}", hint)
    return pieces[index]


def _fn_split(context: FunctionContext, args: Json) -> Json:
    expect(args[0], str, "the delimiter")
    return _pieces(context, *args)


def _fn_base64(context: FunctionContext, text: Json) -> Json:
    expect(text, str, "the argument")
    return text  # Heat leaves the encoding to the resource that takes it


def _digest(context: FunctionContext, args: Json) -> Json:
    import hashlib

    if not list_of(2)(args):
        raise FunctionError("it takes two arguments", "write [algorithm, text]")
    algorithm, text = args
    expect(algorithm, str, "the algorithm")
    expect(text, str, "what is digested")
    if algorithm is UNKNOWN:
        return UNKNOWN
    try:
        digest = hashlib.new(algorithm.lower(), b"" if text is UNKNOWN else text.encode("latin-1"))
        result = digest.hexdigest()
    except UnicodeEncodeError:
        raise FunctionError("the text has a character outside Latin-1") from None
    except (ValueError, TypeError):
        hint = one_of(None, ("md5", "sha1", "sha224", "sha256", "sha384", "sha512"))
        raise FunctionError(f"there is no algorithm {context.quote(algorithm)}", hint) from None
    return UNKNOWN if text is UNKNOWN else result


_URL_PARTS = ("scheme", "username", "password", "host", "port", "path", "query", "fragment")


def _verify_url(context: FunctionContext, args: Expr) -> None:
    if not isinstance(args, dict):
        raise FunctionError("the parts must be written as a map", one_of(None, _URL_PARTS))
    for part, value in args.items():
        if part not in _URL_PARTS:
            raise FunctionError(
                f"a URL has no part {context.quote(part)}", one_of(part, _URL_PARTS)
            )
        if is_call(value) or value is UNKNOWN:
            continue
        if part != "port":
            expect(value, dict if part == "query" else str, f"the {part}")
        elif not 0 < whole_number(value, "the port") <= 65535:
            raise FunctionError(f"the port must be from 1 to 65535, not {context.quote(value)}")


def _make_url(context: FunctionContext, args: Json) -> Json:
    _verify_url(context, args)
    if not is_known(args):
        return UNKNOWN
    scheme, user, password, host, port, path, query, fragment = (
        args.get(part, "") for part in _URL_PARTS
    )
    if ":" in scheme:
        raise FunctionError('the scheme must not hold ":"')
    context.as_text(*(query or {}).values())
    context.require_space(3 * text_size(str(args)))
    if host.startswith("[") and host.endswith("]"):
        host = host[1:-1]
    address = quote(host, safe=":")
    if ":" in address:
        address = f"[{address}]"
    if port:
        address += f":{port}"
    if user or password:
        login = (user, password) if password else (user,)
        address = ":".join(quote(each, safe="") for each in login) + "@" + address
    return urlunsplit((scheme, address, quote(path), urlencode(query, safe="/"), quote(fragment)))


JOIN_ONE = Function(_join_one, "[delimiter, [text, ...]]", list_of(2), positional=True)
JOIN_MANY = Function(
    _join_many, "[delimiter, [text, ...], ...]", list_of(2, math.inf), positional=True
)
REPLACE_SCALARS = replacer(structures=False)
FN_REPLACE = Function(
    lambda context, args: REPLACE_SCALARS.apply(context, {"params": args[0], "template": args[1]}),
    "[{key: value, ...}, text]",
    lambda args: list_of(2)(args) and (isinstance(args[0], dict) or is_call(args[0])),
)
STR_SPLIT: Function = Function(
    _str_split,
    "[delimiter, text] or [delimiter, text, index]",
    lambda args: not isinstance(args, str | dict),
)
FN_SPLIT = Function(_fn_split, "[delimiter, text]", list_of(2))
FN_BASE64 = Function(_fn_base64)
DIGEST = Function(_digest)
MAKE_URL = Function(_make_url, verify=_verify_url)
