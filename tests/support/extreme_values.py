"""Values that fit a msgspec type, at the edges of what it allows."""

import re

from msgspec import inspect

UNBOUNDED_TEXT = 20_000
UNBOUNDED_ITEMS = 300

_FILLERS = ["a", "9", "\U0001f600", "\ufdfa", "a.", "../", "%", " ", "\n", "${A}", "(a+)+", "=,", "'\"\\", "["]
_WORDS = ["", "a", "0", "-1", "1e99", "9" * 24 + "Ei", "999999999999w", "0001-01-01T00:00:00+23:59", "3000-12-31"]
_TIMES = ["0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59-23:59", "1970-01-01T00:00:00Z"]


class Extremes:
    """As JSON would have them. `also` are more fillers for text, such as a NUL where one is allowed."""

    def __init__(self, random, also=(), longest=UNBOUNDED_TEXT):
        self._random, self._fillers, self._longest = random, [*_FILLERS, *also], longest

    def of(self, shape, base=None, fields=1):
        """`base`, or else the least that is valid, with some of its fields made extreme."""
        info = inspect.type_info(shape)
        for _ in range(fields):
            base = self._extreme(info, base)
        return base

    def _extreme(self, info, base):
        choice = self._random.choice
        match info := self._bare(info):
            case inspect.StructType(fields=fields) if fields:
                field, value = choice(fields), self._least(info) | (base if isinstance(base, dict) else {})
                return value | {field.encode_name: self._extreme(field.type, value.get(field.encode_name))}
            case inspect.CollectionType():
                count = choice([1, info.max_length or UNBOUNDED_ITEMS])
                item = self._extreme(info.item_type, base[0] if isinstance(base, list) and base else None)
                return [item] * max(min(count, 500_000 // (len(repr(item)) + 1)), 1)
            case inspect.TupleType():
                return [self._extreme(each, None) for each in info.item_types]
            case inspect.DictType():
                return (base or {}) | {self._extreme(info.key_type, None): self._extreme(info.value_type, None)}
            case inspect.StrType():
                return self._text(info)
            case inspect.IntType() | inspect.FloatType():
                most = info.le if info.le is not None else info.lt - 1 if info.lt is not None else None
                beyond = [2**31, 2**63 - 1, 10**30] if isinstance(info, inspect.IntType) else [1e308, 5e-324]
                return choice([info.ge if info.ge is not None else -(2**63), *(beyond if most is None else [most])])
            case inspect.DateTimeType():
                return choice(_TIMES)
            case inspect.AnyType():
                nested = 1
                for _ in range(25):
                    nested = {"a": nested}
                return choice([nested, [[]] * 20_000, 10**30, 1e308, self._text(inspect.StrType())])
            case inspect.BoolType():
                return choice([True, False])
            case inspect.LiteralType():
                return choice(info.values)
        return self._least(info)

    def _text(self, info):
        length = min(info.max_length or self._longest, self._longest)
        texts = [*((filler * length)[:length] for filler in self._fillers), *_WORDS]
        fitting = [text for text in texts if len(text) <= length and re.search(info.pattern or "", text)]
        return self._random.choice(fitting or texts)

    def _least(self, info):
        match info := self._bare(info):
            case inspect.StructType():
                tag = {info.tag_field: info.tag} if info.tag_field else {}
                return tag | {field.encode_name: self._least(field.type) for field in info.fields if field.required}
            case inspect.CollectionType():
                return [self._least(info.item_type)] * (info.min_length or 0)
            case inspect.StrType():
                return f"x{self._random.randrange(16**12):012x}"
            case inspect.IntType() | inspect.FloatType():
                return info.ge or 1
            case inspect.DateTimeType():
                return _TIMES[-1]
            case inspect.LiteralType():
                return self._random.choice(info.values)
        return False if isinstance(info, inspect.BoolType) else {}

    def _bare(self, info):
        while isinstance(info, inspect.Metadata | inspect.UnionType):
            options = [info.type] if isinstance(info, inspect.Metadata) else info.types
            info = self._random.choice([each for each in options if not isinstance(each, inspect.NoneType)])
        return info
