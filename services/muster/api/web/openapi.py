"""The OpenAPI document, from the routes and their types."""

import inspect
import re
from collections.abc import Sequence
from importlib.metadata import version
from types import NoneType, UnionType
from typing import Any, get_args

import msgspec
from aiohttp import web

from muster.api.web.routes import On, Route
from muster.api.web.spreadsheets import CsvFile
from muster.proto.api.bodies import Error
from muster.proto.api.dry_runs import DryRun

Schema = dict[str, Any]


def document(routes: Sequence[Route]) -> Schema:
    used = (shape for route in routes for shape in (route.takes.get("body"), route.returns))
    shapes = [Error, DryRun, *(option for shape in used for option in _options(shape))]
    schemas, components = msgspec.json.schema_components(shapes, ref_template="#/components/schemas/{name}")
    by_shape = dict(zip(shapes, schemas, strict=True))
    paths: dict[str, Schema] = {}
    for route in sorted(routes, key=lambda route: route.path):
        path = re.sub(r"\{(\w+):[^}]*\}", r"{\1}", route.path)
        paths.setdefault(path, {})[route.method.lower()] = _operation(route, path, by_shape)
    return {
        "openapi": "3.1.0",
        "info": {"title": "Muster", "version": version("muster-scheduler")},
        "paths": paths,
        "components": {"schemas": components, "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
    }


def _operation(route: Route, path: str, schemas: dict[Any, Schema]) -> Schema:
    def content(shape: Any) -> Schema:
        types: Schema = {}
        if options := [schemas[option] for option in _options(shape)]:
            types["application/json"] = {"schema": {"anyOf": options} if options[1:] else options[0]}
        if CsvFile in (shape, *get_args(shape)):
            types["text/csv"] = {"schema": {"type": "string"}}
        return {"content": types} if types else {}

    summary, _, more = (inspect.getdoc(route.handler) or "").partition("\n")
    in_path = (
        {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
        for name in re.findall(r"\{(\w+)\}", path)
    )
    operation: Schema = {
        "operationId": re.sub(r"\W+", "_", f"{route.method.lower()} {path}").strip("_"),
        "summary": summary,
        "description": f"{more.strip()} Needs the right to {route.right}.".strip() if route.right else more.strip(),
        "security": [] if route.on is On.PUBLIC else [{"token": []}],
        "parameters": [*in_path, *_query(route.takes.get("query"))],
        "responses": {
            str(route.status): {"description": "Done", **content(route.returns)},
            "default": {"description": "Refused, or not possible now", **content(Error)},
        },
    }
    if route.status != 200 and any(each["name"] == "dryRun" for each in _query(route.takes.get("query"))):
        operation["responses"]["200"] = {"description": "What would happen", **content(DryRun)}
    body = route.takes.get("body")
    return operation | {"requestBody": {"required": True, **content(body)}} if body else operation


def _query(shape: Any) -> list[Schema]:
    if not shape:
        return []
    schema = msgspec.json.schema(shape)["$defs"][shape.__name__]
    return [
        {"name": name, "in": "query", "required": name in schema["required"], "schema": each}
        for name, each in schema["properties"].items()
    ]


def _options(shape: Any) -> list[Any]:
    """The types that are sent as JSON, one by one: msgspec has no schema for a union of untagged structs."""
    options = get_args(shape) if isinstance(shape, UnionType) else (shape,) if shape else ()
    raw = NoneType, web.StreamResponse
    return [each for each in options if not (isinstance(each, type) and issubclass(each, raw))]
