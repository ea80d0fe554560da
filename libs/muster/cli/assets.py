"""`muster asset`. A credential's values come from a prompt, a file or stdin, and never from the command line."""

from contextlib import suppress
from typing import Annotated, Any

import msgspec
import typer
import yaml

from muster.cli.client.session import Session
from muster.cli.errors import Exit, fail
from muster.cli.lookup import PROJECTS, Collection, YesOption, chosen_project, delete_if_confirmed
from muster.cli.options import read_text
from muster.cli.output import Format, FormatOption, ask, print_structured, say, show_rows
from muster.cli.scopes import Cluster, Department, Project, find_scope
from muster.cli.server import connect
from muster.proto.api.asset_kinds import KINDS, AssetKind
from muster.proto.api.assets import AssetBody, AssetList, DataVolumeBody, SharedScopes

VOLUMES = Collection("data volume", "datavolumes", DataVolumeBody)

_WORDS = {
    {"workload-template": "template", "secrets": "secret"}.get(word := kind.path.rpartition("/")[2], word): kind
    for kind in KINDS.values()
    if kind.path
}
_WORD_OF = {kind.name: word for word, kind in _WORDS.items()}
_HIDDEN = ("password", "secretAccessKey")

Kind = Annotated[str, typer.Argument(help=f"One of {', '.join(_WORDS)}.")]
Name = Annotated[str, typer.Argument(help="Its name or id.")]
File = Annotated[str, typer.Option("--file", "-f", help="Its spec, in YAML or JSON. - is stdin.")]
Keys = Annotated[
    list[str] | None, typer.Option("--key", metavar="KEY[=FILE]", help="Of a generic-secret. Without FILE, it asks.")
]
Description = Annotated[str | None, typer.Option(help="What it is for.")]


def list_(kind: Kind = "", output: FormatOption = Format.TEXT) -> None:
    session = connect()
    paths = [_kind(kind).path] if kind else dict.fromkeys(each.path.split("/")[0] for each in _WORDS.values())
    show_rows(
        [entry for path in paths for entry in session.call("GET", f"asset/{path}", AssetList).entries],
        {
            "Name": lambda a: a.meta.name,
            "Kind": lambda a: _WORD_OF.get(a.meta.kind),
            "Scope": lambda a: f"{a.meta.scope} {a.meta.scope_name}".strip(),
            "ID": lambda a: a.meta.id,
            "Description": lambda a: a.meta.description,
        },
        output,
    )


def describe(kind: Kind, name: Name, project: Project = "", output: FormatOption = Format.TEXT) -> None:
    print_structured(_find(connect(), _kind(kind), name, project), Format.YAML if output is Format.TEXT else output)


def create(
    kind: Kind,
    name: str,
    file: File = "",
    keys: Keys = None,
    project: Project = "",
    department: Department = "",
    cluster: Cluster = False,
    description: Description = None,
    output: FormatOption = Format.TEXT,
) -> None:
    """Create an asset, by default in your project. Without -f, it asks for a credential's values."""
    session, which = connect(), _kind(kind)
    if not (project or department or cluster):
        project = chosen_project(session, "").name
    scope = find_scope(session, project=project, department=department, cluster=cluster)
    body = {"meta": {"name": name, "description": description, **scope.fields}, "spec": _spec(which, file, keys or [])}
    made = session.call("POST", f"asset/{which.path}", AssetBody, body)
    if not print_structured(made, output):
        say(f"Created {which.group} {name}, with id {made.meta.id}.")


def update(
    kind: Kind, name: Name, file: File = "", keys: Keys = None, project: Project = "", description: Description = None
) -> None:
    session, which = connect(), _kind(kind)
    path = f"asset/{which.path}/{_find(session, which, name, project).meta.id}"
    spec = _spec(which, file, keys or []) if file or keys or description is None else None
    session.call("PUT", path, object, {"meta": {"description": description}, "spec": spec})
    say(f"Updated {which.group} {name}.")


def delete(kind: Kind, name: Name, project: Project = "", yes: YesOption = False) -> None:
    session, which = connect(), _kind(kind)
    path = f"asset/{which.path}/{_find(session, which, name, project).meta.id}"
    delete_if_confirmed(session, path, f"{which.group} {name}", yes)


list_volumes = VOLUMES.list_command(
    {
        "Name": lambda v: v.name,
        "Project": lambda v: v.project_name,
        "Claim": lambda v: v.origin_pvc_name,
        "Shared With": lambda v: [share.scope_name for share in v.shared_scopes],
        "ID": lambda v: v.id,
    }
)


def create_volume(name: str, claim: Annotated[str, typer.Option(help="A bound claim.")], project: Project = "") -> None:
    session = connect()
    body = {"name": name, "originPvcName": claim, "projectId": chosen_project(session, project).id}
    say(f"Created data volume {name}, with id {session.call('POST', VOLUMES.path, DataVolumeBody, body).id}.")


def share(
    ctx: typer.Context, name: Name, project: Project = "", department: Department = "", cluster: Cluster = False
) -> None:
    session = connect()
    scope = find_scope(session, project=project, department=department, cluster=cluster)
    body = {"add" if ctx.info_name == "share" else "remove": [{"scopeType": scope.type, "scopeId": scope.id}]}
    shares = session.call("PATCH", f"{_volume_path(session, name)}/shared-scopes", SharedScopes, body).shared_scopes
    say(f"{name} is shared with {', '.join(each.scope_name for each in shares) or 'nobody'}.")


def delete_volume(name: Name, yes: YesOption = False) -> None:
    session = connect()
    delete_if_confirmed(session, _volume_path(session, name), f"data volume {name}", yes)


def _kind(word: str) -> AssetKind:
    if word not in _WORDS:
        fail(f"{word!r} is not one of {', '.join(_WORDS)}", Exit.USAGE)
    return _WORDS[word]


def _find(session: Session, kind: AssetKind, name: str, project: str) -> AssetBody:
    query = {"projectId": PROJECTS.named(session, project).id} if project else {}
    entries = {each.meta.id: each for each in session.call("GET", f"asset/{kind.path}", AssetList, query=query).entries}
    return entries[_id_of(name, {key: each.meta.name for key, each in entries.items()}, kind.group, "asset list")]


def _volume_path(session: Session, name: str) -> str:
    names = {each.id: each.name for each in VOLUMES.all(session)}
    return f"{VOLUMES.path}/{_id_of(name, names, 'data volume', 'asset volume list')}"


def _id_of(wanted: str, names_by_id: dict[str, str], noun: str, listing: str) -> str:
    """`wanted` is an id, or a name that only one has."""
    if not (ids := [key for key, name in names_by_id.items() if wanted in (key, name)]):
        fail(f"there is no {noun} {wanted!r} that you may see; `muster {listing}` shows them", Exit.NOT_FOUND)
    if len(ids) > 1:
        fail(f"several are called {wanted}; give one of the ids {', '.join(ids[:5])}", Exit.USAGE)
    return ids[0]


def _spec(kind: AssetKind, file: str, keys: list[str]) -> Any:
    if keys and (file or kind.name != "genericSecret"):
        fail("--key is for a generic-secret, in place of -f", Exit.USAGE)
    if file:
        if not isinstance(spec := _parsed(file, as_text=bool(kind.values)), dict):
            fail(f"{file} holds no spec; write one field a line, as `name: value`", Exit.USAGE)
        return spec
    if sum(key.endswith("=-") for key in keys) > 1:
        fail("only one --key can be read from stdin", Exit.USAGE)
    if keys:
        pairs = (key.partition("=")[::2] for key in keys)
        return {"keyValuePairs": [{"key": key, "value": _value_of(key, path)} for key, path in pairs]}
    if not kind.values or kind.name == "genericSecret":
        fail("give its spec with -f FILE" + ", or its keys with --key" * bool(kind.values), Exit.USAGE)
    return {name: _value_of(name, hidden=name in _HIDDEN) for name in kind.values.__struct_encode_fields__}


def _value_of(key: str, path: str = "", *, hidden: bool = True) -> str:
    """An error does not quote the path, which may be the value itself by mistake."""
    if path:
        return read_text(path, f"the file after --key {key}=")
    return ask(key, "give a file, or - for stdin", hidden=hidden)


def _parsed(path: str, *, as_text: bool) -> Any:
    """`as_text` keeps a password such as 0123 or `no` as it was written. An error never quotes the file."""
    text = read_text(path, path)
    try:
        with suppress(msgspec.DecodeError):
            return msgspec.json.decode(text)
        if any(isinstance(event, yaml.AliasEvent) for event in yaml.parse(text, yaml.SafeLoader)):
            fail(f"{path}: YAML aliases are not supported; quote a value that starts with *", Exit.USAGE)
        return yaml.load(text, yaml.BaseLoader if as_text else yaml.SafeLoader)
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        fail(f"{path} is not YAML or JSON" + (f", at line {mark.line + 1}" if mark else ""), Exit.USAGE)
