"""A policy change on lab hosts beside other tools, and the workstation's cost as the inventory grows.

`python -m tests.bench.deploy [lab|scale] [HOSTS]`. The lab needs root.
"""

import json
import os
import secrets
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
from uv import find_uv_bin

from fleet.packaging.programs import cache_folder
from tests.bench.simulated_hosts import simulated_hosts
from tests.lab.lab import BASE, running_lab, why_no_lab
from tests.support.project import NO_DESTROY, Project
from tests.support.scratch import scratch_logger

ROUNDS = 5
PYINFRA = "pyinfra==3.10.*"


def _pyinfra():
    folder = cache_folder() / "programs" / "pyinfra"
    if not (folder / "bin/pyinfra").exists():
        subprocess.run([find_uv_bin(), "venv", "-q", "--clear", "--python", sys.executable, folder], check=True)
        install = ["pip", "install", "-q", "--compile-bytecode", "--python", folder / "bin/python", PYINFRA]
        subprocess.run([find_uv_bin(), *install], check=True)
    return folder / "bin/pyinfra"


def _succeed(done):
    assert done.returncode == 0, done.stdout + done.stderr


def _methods(lab, project, pyinfra):
    files = project.folder / "files"
    files.mkdir()
    login = {"ssh_user": "admin", "ssh_key": str(BASE / "id"), "ssh_known_hosts_file": str(BASE / "known_hosts")}
    (project.folder / "hosts.py").write_text(f"lab = {[(host.address, login) for host in lab.hosts]}\n")
    puts = [f"files.put(src='files/{n}', dest='/opt/pyinfra/{n}', mode='644', _sudo=True)\n" for n in range(6)]
    (project.folder / "push.py").write_text("from pyinfra.operations import files\n" + "".join(puts))

    def new_files():
        for number in range(6):
            (files / str(number)).write_text(secrets.token_hex(1000))

    def ssh():
        with ThreadPoolExecutor(len(lab.hosts)) as pool:
            list(pool.map(lambda host: host.ssh("sudo true"), lab.hosts))

    def fleet():
        project.configure(rules=[{"use": "git-force-push"}, {**NO_DESTROY, "message": secrets.token_hex(4)}])
        assert set(project.deploy().states.values()) == {"changed"}

    def push():
        new_files()
        _succeed(project.run(pyinfra, "-y", "hosts.py", "push.py"))

    def role():
        new_files()
        playbook = Path(__file__).with_name("conventional_role.yml")
        flags = ["-i", "inventory.yml", f"--forks={len(lab.hosts)}", "-e", f"source={files}"]
        _succeed(project.run(Path(sysconfig.get_path("scripts")) / "ansible-playbook", *flags, playbook))

    return {"fleet": fleet, "ssh": ssh, "pyinfra": push, "role": role}


def policy_change(scratch, hosts):
    pyinfra = _pyinfra()
    with running_lab(scratch) as lab, lab.project(scratch / "project") as project:
        lab.add_hosts(hosts, python=True)
        project.list_hosts(lab.inventory())
        project.deploy("--probe-timeout", "2m")
        methods = _methods(lab, project, pyinfra)
        taken = {name: [] for name in methods}
        for number in range(ROUNDS):
            for name, method in methods.items():
                if name != "role" or number == 0:
                    lab.close_connections()
                    start = time.perf_counter()
                    method()
                    taken[name].append(time.perf_counter() - start)
    seconds = {name: statistics.median(times) for name, times in taken.items()}
    print(
        f"| A policy change on {hosts} hosts, new connections | Seconds | Times fleet's | Target |\n|---|---|---|---|"
    )
    for name, title, target in (
        ("fleet", "`fleet deploy`, each hook tested and its probe logged", ""),
        ("ssh", "parallel `ssh sudo true`", "the floor"),
        ("pyinfra", "pyinfra, six new files", "1.5, aim 2"),
        ("role", "a pipelined role, six new files (one run)", "12"),
    ):
        print(f"| {title} | {seconds[name]:.1f} | {seconds[name] / seconds['fleet']:.2f} | {target} |")


def _cost(project):
    """Seconds, and the most memory that fleet and Ansible's main process held together, in MB."""
    start, peak = time.perf_counter(), 0
    deploy = project.start_fleet("deploy", "--json")
    with ThreadPoolExecutor(1) as pool:
        output = pool.submit(deploy.communicate)
        while not output.done():
            try:
                ours = psutil.Process(deploy.pid)
                peak = max(peak, sum(each.memory_info().rss for each in [ours, *ours.children()]))
            except psutil.NoSuchProcess:
                pass
            time.sleep(0.25)
    assert deploy.returncode == 0, output.result()[1][-2000:]
    assert set(json.loads(output.result()[0])["summary"]) == {"changed"}
    return time.perf_counter() - start, peak / 1e6


def scale(scratch, most):
    print(
        "| Simulated hosts | Seconds | MB | Time for each host, against the first row | Target |\n|---|---|---|---|---|"
    )
    first = None
    for hosts in (most // 10, most * 3 // 10, most):
        folder = scratch / str(hosts)
        folder.mkdir()
        with scratch_logger(folder) as logger:
            address = {key: getattr(logger.address, key) for key in ("uri", "database")}
            project = Project(folder, logger.db, address, logger.admin_uri)
            project.list_hosts(simulated_hosts(folder, logger.db, hosts))
            seconds, megabytes = _cost(project)
        first = first or seconds / hosts
        print(
            f"| {hosts} | {seconds:.1f} | {megabytes:.0f} | {seconds / hosts / first:.2f} | about 1 or less |",
            flush=True,
        )


def main(part: str = "", hosts: str = "") -> None:
    # Every tool gets its bytecode cache, as it has on a workstation.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    with tempfile.TemporaryDirectory() as scratch:
        if part != "scale":
            if reason := why_no_lab():
                print(reason)
            else:
                policy_change(Path(scratch), int(hosts or 20))
            print()
        if part != "lab":
            scale(Path(scratch), int(hosts or 1000))


if __name__ == "__main__":
    main(*sys.argv[1:])
