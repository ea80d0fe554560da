"""Builds the images with buildah, whose layers stay in the cache, and loads them into containerd."""

import shutil
import tempfile
from pathlib import Path

from muster.sandbox import programs
from tests.cluster.downloads import CACHE, DEBIAN, POSTGRESQL, PROJECT, WHEELS
from tests.cluster.shell import run

BASE, PAUSE, SERVERS, MUSTER = (f"localhost/{name}:e2e" for name in ("debian", "pause", "servers", "muster"))


def load_all():
    """Muster's image is built each time, and the others once."""
    _assemble(BASE, "scratch", {DEBIAN: "/"}, "--env=PATH=/usr/local/bin:/usr/sbin:/usr/bin")
    _assemble(PAUSE, "scratch", {shutil.which("catatonit"): "/pause"}, '--entrypoint=["/pause", "-P"]')
    servers = {programs.find("nats-server"): "/usr/local/bin/", POSTGRESQL: POSTGRESQL}
    _assemble(SERVERS, BASE, servers, f"--env=PATH={POSTGRESQL}/bin:/usr/local/bin:/usr/bin")
    _build_muster()
    loaded = run("ctr", "--namespace=k8s.io", "images", "list", "--quiet")
    for image in (PAUSE, BASE, SERVERS, MUSTER):
        if _buildah("images", "--quiet", image) in loaded:
            continue
        with tempfile.NamedTemporaryFile() as archive:
            _buildah("push", image, f"docker-archive:{archive.name}:{image}")
            run("ctr", "--namespace=k8s.io", "images", "import", archive.name)


def _buildah(*arguments):
    return run("buildah", f"--root={CACHE / 'layers'}", "--storage-driver=overlay", *arguments).strip()


def _assemble(image, base, files, setting):
    if image not in _buildah("images", "--format={{.Name}}:{{.Tag}}").split():
        container = _buildah("from", "--pull-never", base)
        for source, target in files.items():
            _buildah("copy", container, source, target)
        _buildah("config", setting, container)
        _buildah("commit", "--rm", container, image)


def _build_muster():
    """The Dockerfile is built as it is. Mounted settings lead pip and uv to the folder of wheels."""
    settings = {
        "/etc/pip.conf": "[global]\nno-index = true\nfind-links = /wheels\n",
        "/etc/uv/uv.toml": 'no-index = true\nfind-links = ["/wheels"]\n',
    }
    options = ["--layers", "--isolation=chroot", "--pull-never", f"--build-arg=BASE={BASE}", f"--tag={MUSTER}"]
    for path, text in settings.items():
        (file := CACHE / Path(path).name).write_text(text)
        options.append(f"--volume={file}:{path}:ro")
    _buildah("build", *options, f"--volume={WHEELS}:/wheels:ro", PROJECT)
