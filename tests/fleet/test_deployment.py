"""The deployment files. No Docker engine runs here, so their commands run as plain processes."""

import json
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
import tomllib
from contextlib import ExitStack
from pathlib import Path

import pytest
import yaml

from support.fleet import verdicts
from support.postgres import Postgres, program
from support.service import PATIENCE, Api, eventually

ROOT = Path(__file__).parents[2]
SERVICES = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
DOCKERFILE = (ROOT / "Dockerfile").read_text()


def mounts(service):
    """Volumes, by the path that they are mounted on."""
    return {entry.split(":")[1]: entry.split(":")[0] for entry in service["volumes"]}


class Host:
    """Runs a service's commands with its volumes as folders, and with all hosts on loopback."""

    def __init__(self, folder, stack, **variables):
        self._folder, self._stack, self._variables = folder, stack, variables
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.ports = {"8000": free.getsockname()[1]}

    def translate(self, name, text):
        text = re.sub(r"(?<!\$)\$\{(\w+):-(.*?)\}", lambda m: self._variables.get(m[1], m[2]), text)
        text = re.sub(r"(?<=[@/])(database|service)(?=:\d)|0\.0\.0\.0", "127.0.0.1", text)
        text = re.sub(r"\b(8000|5432)\b", lambda m: str(self.ports.get(m[1], m[1])), text)
        for path, volume in mounts(SERVICES[name]).items():
            (self._folder / volume).mkdir(exist_ok=True)
            text = re.sub(rf"(?<![\w/-]){path}(?![\w-])", str(self._folder / volume), text)
        return text.replace("$$", "$")

    def environment(self, name):
        own = SERVICES[name].get("environment", {})
        folders = [Path(sys.executable).parent, Path(program("pg_isready")).parent]
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("OPMATRIX_", "PG"))}
        inherited["PATH"] = os.pathsep.join([*map(str, folders), os.environ["PATH"]])
        return inherited | {key: self.translate(name, value) for key, value in own.items()}

    def start(self, name, command=None, **streams):
        command = command or SERVICES[name]["command"]
        words = shlex.split(command) if isinstance(command, str) else command
        process = subprocess.Popen(
            [self.translate(name, word) for word in words],
            cwd=self._folder,
            env=self.environment(name),
            **streams,
        )
        self._stack.enter_context(process)
        self._stack.callback(process.kill)
        return process

    def is_healthy(self, name):
        kind, *words = SERVICES[name]["healthcheck"]["test"]
        command = ["sh", "-c", *words] if kind == "CMD-SHELL" else words
        return self.start(name, command, stderr=subprocess.DEVNULL).wait(PATIENCE) == 0


def test_the_compose_files_commands_make_a_working_lab(tmp_path, gates, undisturbed):
    with ExitStack() as stack:
        host = Host(tmp_path, stack, OPMATRIX_BACKENDS=gates.spec)
        assert not host.is_healthy("service")
        assert not host.is_healthy("worker")

        assert host.start("database-password").wait() == 0
        wanted = host.environment("database")
        postgres = Postgres()
        postgres.password = Path(wanted["POSTGRES_PASSWORD_FILE"]).read_text().strip()
        assert f"//{wanted['POSTGRES_USER']}:" in stack.enter_context(postgres).url
        postgres.new_database(wanted["POSTGRES_DB"])
        host.ports["5432"] = postgres.port
        assert host.is_healthy("database")
        assert host.start("database-password").wait() == 0  # as at each later start

        service, token = host.start("service"), host.start("worker-token")
        advice = re.search(r"exec -T service (.*)", (ROOT / "docker-compose.yml").read_text())[1]
        assert token.wait(PATIENCE) == 0
        eventually(lambda: host.is_healthy("service"))
        worker = host.start("worker")
        admin = host.start("service", advice, stdout=subprocess.PIPE, text=True).communicate()[0]
        eventually(lambda: worker.poll() or host.is_healthy("worker"))
        assert worker.poll() is None

        with Api(f"http://127.0.0.1:{host.ports['8000']}", admin.strip()) as api:
            [result] = verdicts(api.finished(api.start_run(["gated"], ops=["round"])))
        assert result in undisturbed
        for process in (worker, service):
            process.terminate()
            assert process.wait(PATIENCE) == 0


def test_compose_accepts_the_file():
    if not (compose := shutil.which("docker-compose")):
        pytest.skip("docker-compose is not installed; conda-forge has it")

    def services(*options):
        words = [compose, *options, "config", "--format", "json"]
        bare = {"PATH": os.environ["PATH"]}  # no variable has to be set
        done = subprocess.run(words, cwd=ROOT, env=bare, capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, "")
        return json.loads(done.stdout)["services"]

    usual, with_gpu = services(), services("--profile", "gpu")
    assert with_gpu.keys() - usual.keys() == {"gpu-worker"}
    published = [port["host_ip"] for each in with_gpu.values() for port in each.get("ports", [])]
    assert published == ["127.0.0.1"]
    for name in ("worker", "gpu-worker"):
        assert with_gpu[name]["networks"].keys().isdisjoint(usual["database"]["networks"])
        assert "database-password" not in {each["source"] for each in with_gpu[name]["volumes"]}


def test_the_gpu_worker_differs_only_in_its_backend():
    cpu, gpu = (dict(SERVICES[name]) for name in ("worker", "gpu-worker"))
    scripts = [service.pop("command")[-1].partition("--backend") for service in (cpu, gpu)]
    assert (scripts[0][0], scripts[1][2].strip()) == (scripts[1][0], "torch-cuda")
    assert {key for key in gpu if gpu[key] != cpu.get(key)} == {"profiles", "build", "deploy"}


def test_the_image_has_what_the_compose_file_relies_on():
    assert re.findall(r"^USER (\S+)", DOCKERFILE, re.MULTILINE)[-1] not in ("0", "root")
    owned = re.search(r"--owner=opmatrix (.*)", DOCKERFILE)[1].split()
    built = [service for service in SERVICES.values() if "build" in service]
    assert {path for service in built for path in mounts(service)} == set(owned)

    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    extras = re.search(r"EXTRAS=(\S+)\nRUN", DOCKERFILE)[1].split(",")
    extras.append(SERVICES["gpu-worker"]["build"]["args"]["EXTRAS"])
    assert set(extras) <= project["project"]["optional-dependencies"].keys()
    needed = project["tool"]["hatch"]["build"]["targets"]["wheel"]["only-include"]
    needed += ["pyproject.toml", "constraints.txt", project["project"]["readme"]]
    admitted = re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.MULTILINE)
    assert {Path(path).parts[0] for path in needed} == set(admitted)


def test_systemd_accepts_the_unit_in_the_docs(tmp_path):
    if not shutil.which("systemd-analyze"):
        pytest.skip("systemd-analyze is not installed")
    unit = re.search(r"```ini\n(.*?)```", (ROOT / "docs/fleet.md").read_text(), re.DOTALL)[1]
    path = tmp_path / "opmatrix-worker.service"
    path.write_text(unit.replace("/opt/opmatrix/bin", str(Path(sys.executable).parent)))
    done = subprocess.run(["systemd-analyze", "verify", path], capture_output=True, text=True)
    assert done.returncode == 0
    assert path.name not in done.stderr  # a misspelled key is only a warning
