"""Builds the init containers that fetch Git repositories and S3 buckets into volumes.

A bucket is copied because mounting it would take a privileged container. Git is fetched in three steps because
Kubernetes may run init containers again over the same volume, where `git clone` would fail.
"""

import re

from muster.proto.api.submission_parts import GitMount, GitSecret, S3Mount
from muster.workloads.specs.context import SubmitContext
from muster.workloads.specs.fields import Manifest, compact, included, refuse_if, required
from muster.workloads.specs.process import VISIBLE_DEVICES, escape, identity_variables
from muster.workloads.specs.storage import Volumes

_GIT_FOLDER, _S3_FOLDER = "/repository", "/bucket"
_BUCKET = re.compile(r"[a-z0-9][-.a-z0-9]{1,62}(/[!-~]*)?")
_ENDPOINT = re.compile(r"https?://[a-zA-Z0-9\[][-.:\w\]]*(/[!-~]*)?", re.ASCII)
_URL = re.compile(r"(https?|git)://[a-zA-Z0-9\[][-.:\w\]]*/[!-~]*", re.ASCII)
_REF = re.compile(r"\w[-\w./+@#]*")
_HELPER = """credential.helper=!f() { printf 'username=%s\\npassword=%s\\n' "$GIT_USER" "$GIT_PASSWORD"; }; f"""
_NOBODY = 65534


def _container(name: str, image: str, command: list[str], volume: str, folder: str, user: Manifest) -> Manifest:
    """An unprivileged init container. `user` is the main container's security context, so the files are its own."""
    security_context = {key: value for key, value in user.items() if key.startswith("runAs")}
    security_context |= {"allowPrivilegeEscalation": False, "seccompProfile": {"type": "RuntimeDefault"}}
    security_context |= {"capabilities": {"drop": ["ALL"]}}
    if security_context.get("runAsNonRoot"):
        security_context.setdefault("runAsUser", _NOBODY)
    mounts = [{"name": volume, "mountPath": folder}]
    return compact(name=name, image=image, command=command, volumeMounts=mounts, securityContext=security_context)


def _environment(context: SubmitContext, **more: str) -> list[Manifest]:
    variables = identity_variables(context) | {VISIBLE_DEVICES: "void"} | more
    return [{"name": name, "value": value} for name, value in variables.items()]


def git_init_containers(
    repositories: list[GitMount] | None, where: str, context: SubmitContext, volumes: Volumes, user: Manifest
) -> list[Manifest]:
    """Also adds a volume for each repository."""
    environment = _environment(context, GIT_TERMINAL_PROMPT="0", HOME="/nonexistent")
    containers = []
    for index, (git, at) in enumerate(included(repositories, where)):
        url, credentials = required(git.repository, f"{at}.repository"), _git_credentials(git, at, context)
        refuse_if(not _URL.fullmatch(url), f"{at}.repository", "write an https, http or git URL, without a user in it")
        for name, ref in (("branch", git.branch), ("revision", git.revision)):
            refuse_if(ref and not _REF.fullmatch(ref), f"{at}.{name}", "it is not the name of a branch, tag or commit")
        volume = volumes.add({"emptyDir": {}}, git.path, f"{at}.path")
        fetch = ["fetch", "--", escape(url), git.revision or git.branch or "HEAD"]
        steps = {
            "init": ["init", "--quiet"],
            "fetch": ["-c", _HELPER, *fetch] if credentials else fetch,
            "checkout": ["checkout", "--detach", "FETCH_HEAD"],
        }
        for step, arguments in steps.items():
            command = ["git", "-c", "safe.directory=*", *arguments]
            made = _container(f"git-{step}-{index}", context.git_image, command, volume, _GIT_FOLDER, user)
            containers.append(made | {"workingDir": _GIT_FOLDER, "env": environment + credentials * (step == "fetch")})
    return containers


def _git_credentials(git: GitMount, at: str, context: SubmitContext) -> list[Manifest]:
    if not git.secret_ref and not git.password_secret:
        return []
    given = git.secret_ref or GitSecret()
    refuse_if(
        given.authentication_method == "ssh-key", f"{at}.secretRef.authenticationMethod", "use a password or token"
    )
    name = context.check_secret(
        given.name or git.password_secret, f"{at}.{'secretRef.name' if git.secret_ref else 'passwordSecret'}"
    )
    keys = {
        "GIT_USER": given.secret_key_of_user or git.secret_key_of_user or "User",
        "GIT_PASSWORD": given.secret_key_of_password or git.secret_key_of_password or "Password",
    }
    return _from_secret(name, keys)


def s3_init_containers(
    buckets: list[S3Mount] | None, where: str, context: SubmitContext, volumes: Volumes, user: Manifest
) -> list[Manifest]:
    """Also adds a volume for each bucket. It is read-only, so that nobody mistakes a write for an upload."""
    containers = []
    for index, (s3, at) in enumerate(included(buckets, where)):
        bucket = required(s3.bucket, f"{at}.bucket")
        refuse_if(not _BUCKET.fullmatch(bucket), f"{at}.bucket", "write a bucket's name, or name/prefix")
        refuse_if(s3.url and not _ENDPOINT.fullmatch(s3.url), f"{at}.url", "write an https or http URL, without a user")
        volume = volumes.add({"emptyDir": {}}, s3.path, f"{at}.path", readOnly=True)
        credentials = _s3_credentials(s3, at, context)
        options = [f"--endpoint-url={escape(s3.url)}"] if s3.url else []
        options += [] if credentials else ["--no-sign-request"]
        command = ["aws", "s3", "sync", "--only-show-errors", *options, f"s3://{escape(bucket)}", _S3_FOLDER]
        made = _container(f"s3-copy-{index}", context.s3_image, command, volume, _S3_FOLDER, user)
        containers.append(made | {"env": _environment(context, AWS_EC2_METADATA_DISABLED="true") + credentials})
    return containers


def _s3_credentials(s3: S3Mount, at: str, context: SubmitContext) -> list[Manifest]:
    if not s3.access_key_secret:
        return []
    name = context.check_secret(s3.access_key_secret, f"{at}.accessKeySecret")
    keys = {
        "AWS_ACCESS_KEY_ID": s3.secret_key_of_access_key_id or "AccessKeyId",
        "AWS_SECRET_ACCESS_KEY": s3.secret_key_of_secret_key or "SecretKey",
    }
    return _from_secret(name, keys)


def _from_secret(secret: str, keys: dict[str, str]) -> list[Manifest]:
    """Environment variables, given the Secret's key for each variable's name."""
    return [{"name": name, "valueFrom": {"secretKeyRef": {"name": secret, "key": key}}} for name, key in keys.items()]
