"""Finding and fetching programs."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from muster.sandbox import SandboxError, fetch, programs


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """A machine with an empty cache, whose only programs are in the folder returned."""
    monkeypatch.setattr(programs, "cache_folder", lambda: tmp_path / "cache")
    monkeypatch.setattr(programs, "OFF_PATH", ())
    monkeypatch.setenv("PATH", f"{tmp_path}/first:{tmp_path}/second")
    programs.find.cache_clear()
    yield tmp_path
    programs.find.cache_clear()


def script(path, body):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


@pytest.mark.parametrize("unsuitable", ["echo etcd Version: 3.3.25", "echo etcd Version: 4.0.0", "echo", "exit 1"])
def test_the_first_suitable_program_on_the_machine_is_used(machine, unsuitable):
    script(machine / "first" / "etcd", unsuitable)
    suitable = script(machine / "second" / "etcd", "echo etcd Version: 3.5.21")
    assert programs.find("etcd") == suitable
    assert not (machine / "cache").exists()


def test_without_a_package_manager_one_line_says_how_to_get_nats(machine):
    with pytest.raises(SandboxError, match=r"^nats-server is missing: install .* put it on PATH$"):
        programs.find("nats-server")


def test_a_failed_download_says_how_to_get_nats_and_is_not_taken_for_complete(machine):
    for name in ("apt-get", "dpkg"):
        script(machine / "first" / name, "exit 100")
    with pytest.raises(SandboxError, match="apt-get cannot download it: install"):
        programs.find("nats-server")
    assert not fetch.complete(machine / "cache" / "nats-server-forky")


@pytest.mark.slow
def test_two_fetches_at_once_download_once(machine, capsys):
    with ThreadPoolExecutor() as threads:
        first, second = threads.map(programs.find, ["helm", "helm"])
    assert first == second
    assert first.is_relative_to(machine / "cache")
    assert capsys.readouterr().err.count("Fetching") == 1
