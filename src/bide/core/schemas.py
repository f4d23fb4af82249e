"""Checking values against the JSON Schemas that clients and tools declare.

This runs inside the workflow, so it never fetches, and its work is bounded by counts that are the same
on every machine. `jsonschema` is imported late, since few answers need it.
"""

import json
import re
from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from contextvars import ContextVar
from functools import cache, cached_property, lru_cache
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from pydantic_core import SchemaError, SchemaValidator, core_schema

from bide.core import limits
from bide.core.errors import shorten
from bide.core.formats import FORMAT
from bide.core.string_formats import STRING_FORMATS
from bide.core.values import Json, JsonObject
from bide.core.wording import at_field, schema_error

if TYPE_CHECKING:
    from jsonschema import ValidationError

TOO_INTRICATE = "The value cannot be checked against the schema: one of them is too intricate."

_BACKTRACKS = re.compile(r"\(\?<?[=!]|\\[1-9]|\\k<")
"""Look-around and back-references, which no linear-time engine has."""
_MESSAGE_CHARACTERS = 200
_VISIT = 10
"""The work of applying a subschema, where looking at one value is 1."""
_VISITS_ITS_PARTS = {"allOf", "anyOf", "oneOf", "prefixItems", "dependentSchemas", "extends", "disallow"}
_VISITS_EACH_MEMBER = {"items", "additionalItems", "contains", "additionalProperties", "propertyNames"}
_SEARCHES_THE_SCHEMA = {"unevaluatedItems", "unevaluatedProperties"}
_READS_THE_WHOLE_VALUE = {"const", "enum", "uniqueItems", "pattern", "multipleOf", "divisibleBy"}


def schema_problem(schema: JsonObject, *, any_pattern: bool = False) -> str | None:
    """Say why values cannot be checked against this schema, if they cannot.

    With `any_pattern`, a pattern that needs backtracking is no problem: checks pass over it.
    """
    from referencing.exceptions import Unresolvable

    try:
        dialect = _dialect(schema)
        if error := next(_schema_checker(dialect).iter_errors(schema), None):
            return f"{error.json_path}: {shorten(error.message)}"
        return _unsupported(schema, any_pattern)
    except Unresolvable:
        return "A $ref must point within the schema."
    except SchemaError:
        return "A pattern is not valid, or uses look-around or a back-reference, which are not supported."
    except Exception as error:  # The library raises many kinds for a schema that is nonsense.
        return f"It is not a JSON Schema ({type(error).__name__})."


def is_checkable(recorded: JsonObject) -> bool:
    """Whether a recorded schema has no `schema_problem`. It is cached, since every fold of a run asks."""
    return _is_checkable(json.dumps(recorded))


@lru_cache(maxsize=64)
def _is_checkable(schema: str) -> bool:
    return not schema_problem(json.loads(schema))


def size_problem(schemas: Json) -> str | None:
    """Say why these schemas would take too long to read. Call it ahead of `schema_problem`."""
    parts, objects, patterns = [schemas], 0, set()
    for part in parts:
        if isinstance(part, dict):
            objects += 1
            parts += part.values()
            if isinstance(pattern := part.get("pattern"), str):
                patterns.add(pattern)
        elif isinstance(part, list):
            parts += part
        else:
            objects += isinstance(part, bool)  # `true` is a schema too.
    if objects > limits.SCHEMA_PARTS:
        return f"It holds {objects:,} objects and flags; the limit is {limits.SCHEMA_PARTS:,}."
    if len(patterns) > limits.SCHEMA_PATTERNS:
        return f"It holds {len(patterns):,} different patterns; the limit is {limits.SCHEMA_PATTERNS}."
    return None


def mismatch(schema: JsonObject, value: Json, format: int = FORMAT, *, for_model: bool = False) -> str | None:
    """Say how the value misses the schema, naming the field. None if it fits.

    Args:
        format: That of the run whose fold is asking.
        for_model: The text will enter a transcript, so it must not depend on the library's version.
    """
    return _mismatch(_Check(schema, format), value, own_words=for_model and format > 1)


def answer_mismatch(schema: JsonObject, value: Json, format: int) -> str | None:
    """Say how an answer or an edit misses the schema. From format 2, strings must fit their `format` too."""
    return _mismatch(_Check(schema, format, string_formats=format > 1), value, own_words=False)


def answer_errors(schema: JsonObject, value: Json) -> list["ValidationError"]:
    """List every way in which an answer misses the schema. Empty too if that cannot be told."""
    try:
        return _Check(schema, FORMAT, string_formats=True).errors(value)
    except Exception:  # The run gives the verdict on it.
        return []


def _mismatch(check: "_Check", value: Json, *, own_words: bool) -> str | None:
    from jsonschema.exceptions import best_match

    try:
        errors = check.errors(value)
        if not errors:
            return None
        if own_words:
            return schema_error(errors)
        error = best_match(errors)
    except Exception:  # Raising here would stop the run's every workflow task.
        return TOO_INTRICATE
    return at_field(error.absolute_path, shorten(error.message, _MESSAGE_CHARACTERS))


class _OverBudget(Exception):
    pass


class _Check:
    """One check of one value, which counts its work and gives up past the limits.

    Format 1 counts keywords alone. Later formats also count what each keyword has to look through.
    """

    def __init__(self, schema: JsonObject, format: int, *, string_formats: bool = False) -> None:
        self._schema = schema
        self._own: JsonObject = {"pattern": self._pattern, "enum": self._enum, "uniqueItems": self._unique}
        self._own |= {"format": self._string_format} if string_formats else {}
        self._format = format
        self._keywords = self._depth = self._work = 0
        self._searching: list[int] = []
        """The sizes of the values whose unevaluated members are being looked for."""
        self._sizes: dict[int, int] = {}
        self._enums: dict[int, set[Hashable]] = {}

    def errors(self, value: Json) -> list["ValidationError"]:
        from referencing import Registry

        checker = _value_checker(_dialect(self._schema), counts_visits=self._format > 1)
        validator = checker(_without_dialect(self._schema), registry=Registry())
        token = _under_way.set(self)
        try:
            return list(validator.iter_errors(_brief(value)))
        finally:
            _under_way.reset(token)

    def apply(
        self, name: str, usual: Callable[..., Any], validator: Any, argument: Json, value: Json, schema: Json
    ) -> Iterator["ValidationError"]:
        """Apply one keyword, and count its work. `usual` is the library's function for it."""
        keyword, searches = self._own.get(name, usual), name in _SEARCHES_THE_SCHEMA
        self._keywords += 1
        self._depth += 1
        self._searching += [_members(value)] * searches
        try:
            if self._keywords > limits.SCHEMA_CHECKS + 1 or self._depth > 2 * limits.JSON_DEPTH:
                raise _OverBudget
            self._spend(self._cost(name, argument, value))
            for error in keyword(validator, argument, value, schema) or ():
                self._spend(2 * _VISIT + len(error.message) // 10)  # Some quote their schema whole.
                yield error
        finally:
            self._depth -= 1
            del self._searching[len(self._searching) - searches :]

    def _cost(self, name: str, argument: Json, value: Json) -> int:
        if name in _READS_THE_WHOLE_VALUE:
            return self._size(value)
        if name in _VISITS_ITS_PARTS:
            return _VISIT * _members(argument)
        if name in _VISITS_EACH_MEMBER:
            return _VISIT * _members(value)
        if name in _SEARCHES_THE_SCHEMA:
            # The library looks each member up in a list of those that were evaluated.
            return _VISIT * _members(value) + _members(value) ** 2 // 100
        return self._size(argument) if name in ("dependentRequired", "dependencies") else _members(argument)

    def visit(self, schema: Json) -> None:
        """Count a subschema. The search for unevaluated members follows `$ref` without any keyword."""
        if isinstance(schema, dict) and "patternProperties" in schema:
            raise _OverBudget  # It would run Python's own engine, which can take for ever.
        self._spend(_members(schema))
        if self._searching:
            self._spend((5 * _VISIT + self._searching[-1]) * self._size(schema))

    def _spend(self, work: int) -> None:
        self._work += work
        if self._work > limits.SCHEMA_WORK and self._format > 1:
            raise _OverBudget

    def _size(self, value: Json) -> int:
        if not isinstance(value, dict | list):
            return 1 + (len(value) // 100 if isinstance(value, str) else 0)
        if id(value) not in self._sizes:
            parts = value.values() if isinstance(value, dict) else value
            self._sizes[id(value)] = 1 + sum(map(self._size, parts))
        return self._sizes[id(value)]

    def _pattern(self, _validator: Any, pattern: str, value: Json, _schema: Json) -> Iterator[Exception]:
        if not isinstance(value, str) or (self._format > 1 and _is_for_the_client(pattern)):
            return
        if not _matcher(pattern).isinstance_python(value):
            yield _error(f"{value!r} does not match {pattern!r}")

    def _string_format(self, _validator: Any, name: Json, value: Json, _schema: Json) -> Iterator[Exception]:
        if isinstance(value, str) and (known := STRING_FORMATS.get(str(name))):
            self._spend(self._size(value))
            if not known.accepts(value):
                yield _error(f"{value!r} is not {known.wanted}")

    def _unique(self, validator: Any, wanted: bool, value: Json, schema: Json) -> Iterator[Exception]:
        if self._format == 1 and isinstance(value, list) and all(isinstance(each, list) for each in value):
            # The library sorts these if it can, and may then miss a pair. That verdict must stand.
            with suppress(TypeError):
                if not any(a == b for a, b in pairwise(map(_hashable, sorted(value)))):
                    return iter(())
        return _unique_items(validator, wanted, value, schema)

    def _enum(self, _validator: Any, choices: list[Json], value: Json, _schema: Json) -> Iterator[Exception]:
        if id(choices) not in self._enums:
            self._enums[id(choices)] = set(map(_hashable, choices))
        if _hashable(value) not in self._enums[id(choices)]:
            yield _error(f"{value!r} is not one of {choices!r}")


_under_way: ContextVar[_Check] = ContextVar("check")


class _Brief:
    """A value with a short, cached `repr`, since the library quotes it in every error that it passes over."""

    @cached_property
    def _quoted(self) -> str:
        return super().__repr__()[: _MESSAGE_CHARACTERS + 1]

    def __repr__(self) -> str:
        return self._quoted


class _Object(_Brief, JsonObject): ...


class _Array(_Brief, list[Json]): ...


class _Text(_Brief, str): ...


def _brief(value: Json) -> Json:
    if isinstance(value, dict):
        return _Object((name, _brief(each)) for name, each in value.items())
    if isinstance(value, list):
        return _Array(map(_brief, value))
    return _Text(value) if isinstance(value, str) and len(value) > _MESSAGE_CHARACTERS else value


def _unique_items(_validator: Any, wanted: bool, value: Json, _schema: Json) -> Iterator[Exception]:
    """Check `uniqueItems` in linear time. The library's own check compares every pair of objects."""
    if wanted and isinstance(value, list) and len(set(map(_hashable, value))) < len(value):
        yield _error(f"{value!r} has non-unique elements")


def _hashable(value: Json) -> Hashable:
    """Make a hashable key that is equal as JSON Schema has it: 1 is 1.0, but not `true`."""
    if isinstance(value, dict):
        return frozenset((name, _hashable(each)) for name, each in value.items())
    if isinstance(value, list):
        return tuple(map(_hashable, value))
    if isinstance(value, str):
        return value
    # As bytes, since a sender can choose numbers whose hashes all collide.
    return repr(int(value) if isinstance(value, float) and value.is_integer() else value).encode()


def _members(value: Json) -> int:
    return len(value) if isinstance(value, dict | list) else 0


def _error(message: str) -> Exception:
    from jsonschema import ValidationError

    return ValidationError(message)


def _unsupported(schema: JsonObject, any_pattern: bool) -> str | None:
    from referencing import Registry, Resource
    from referencing.jsonschema import DRAFT202012

    parts = [Resource.from_contents(schema, default_specification=DRAFT202012)]
    resolver = Registry().resolver_with_root(parts[0])
    for resource in parts:
        parts += resource.subresources()
        part = resource.contents if isinstance(resource.contents, dict) else {}
        # Either would bring in a regular expression engine that can run for ever.
        if "patternProperties" in part or ("$schema" in part and part is not schema):
            return "patternProperties and a nested $schema are not supported."
        if "$ref" in part:
            resolver.lookup(part["$ref"])
        if "pattern" in part and not (any_pattern and _is_for_the_client(part["pattern"])):
            _matcher(part["pattern"])
    return None


def _dialect(schema: JsonObject) -> Any:
    from jsonschema.validators import Draft202012Validator, validator_for

    return validator_for(schema, default=Draft202012Validator)


@cache
def _schema_checker(dialect: Any) -> Any:
    return _extend(dialect, {"uniqueItems": _unique_items}, lambda _schema: None)(dialect.META_SCHEMA)


@cache
def _value_checker(dialect: Any, *, counts_visits: bool) -> Any:
    """Make a validator class that serves whichever check is under way. A class costs more than a check."""

    def counted(name: str, usual: Callable[..., Any]) -> Callable[..., Any]:
        return lambda *arguments: _under_way.get().apply(name, usual, *arguments)

    keywords = {name: counted(name, usual) for name, usual in dialect.VALIDATORS.items()}
    return _extend(dialect, keywords, (lambda part: _under_way.get().visit(part)) if counts_visits else None)


def _extend(dialect: Any, keywords: JsonObject, on_visit: Callable[[Json], None] | None) -> Any:
    """Make a validator class with these keywords, which shows `on_visit` each subschema."""
    from jsonschema.validators import extend

    checker = extend(dialect, keywords)  # type: ignore[no-untyped-call]
    evolve = checker.evolve

    def visit(validator: Any, schema: Json, **changes: Any) -> Any:
        assert on_visit
        on_visit(schema)
        # A subschema that names a dialect would get the library's own keywords back.
        return evolve(validator, schema=_without_dialect(schema), **changes)

    if on_visit:
        checker.evolve = visit
    return checker


def _without_dialect(schema: Json) -> Json:
    if isinstance(schema, dict) and "$schema" in schema:
        return {name: part for name, part in schema.items() if name != "$schema"}
    return schema


@lru_cache(maxsize=limits.SCHEMA_PATTERNS)
def _is_for_the_client(pattern: str) -> bool:
    try:
        _matcher(pattern)
    except SchemaError:
        return bool(_BACKTRACKS.search(pattern))
    return False


@lru_cache(maxsize=limits.SCHEMA_PATTERNS)
def _matcher(pattern: str) -> SchemaValidator:
    # Rust's engine takes linear time, whatever the pattern.
    return SchemaValidator(core_schema.str_schema(pattern=pattern, regex_engine="rust-regex"))
