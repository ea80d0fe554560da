"""The base of every message on the bus."""

import msgspec


class Message(msgspec.Struct, rename="camel", kw_only=True, omit_defaults=True, frozen=True):
    """An immutable value. Within a version, fields may be added with a default but never changed or removed."""


class Amounts(Message, frozen=True):
    """How much of each resource that queues are charged for."""

    gpu_milli: int = 0
    cpu_milli: int = 0
    memory_bytes: int = 0
