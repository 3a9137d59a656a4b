import subprocess

import pytest

from fleet.machine.layout import layout_for
from fleet.machine.platforms.linux import boot, systemd

WSL = {"proc/sys/kernel/osrelease": "5.15.153.1-microsoft-standard-WSL2\n"}


def files_under(root):
    return {str(path.relative_to(root)): path.read_text() for path in root.rglob("*") if path.is_file()}


def host_with(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return layout_for("linux", root=str(root))


@pytest.mark.parametrize(
    ("host", "written"),
    [
        ({"etc/cron.d/other": "", "etc/rc2.d/other": ""}, []),
        ({"etc/cron.d/other": "", "usr/sbin/cron": ""}, ["etc/cron.d/cursor-fleet"]),
        ({"etc/local.d/README": ""}, []),
        ({"etc/local.d/README": "", "etc/runlevels/default/local": ""}, ["etc/local.d/cursor-fleet.start"]),
        ({"etc/inittab": "", "etc/rc2.d/other": "", "etc/init.d/.depend.start": ""}, []),
        ({"etc/inittab": "", "etc/rc2.d/other": ""}, ["etc/rc2.d/S99cursor-fleet"]),
        ({**WSL, "etc/wsl.conf": "[user]\ndefault = dev"}, ["etc/wsl.conf"]),
        ({**WSL, "etc/wsl.conf": "[boot]\ncommand = theirs\n"}, []),
        ({**WSL, ".dockerenv": ""}, []),
    ],
)
def test_each_way_that_a_host_offers_is_used_and_undone(tmp_path, host, written):
    layout = host_with(tmp_path, host)
    assert boot.is_defined(layout) != bool(written)
    for _ in range(2):
        boot.define(layout)
    changed = {name: text for name, text in files_under(tmp_path).items() if host.get(name) != text}
    assert list(changed) == written and all(text.count("launch.py start") == 1 for text in changed.values())
    assert boot.is_defined(layout) and boot.starts_at_boot(layout) == bool(written)
    boot.remove(layout)
    assert files_under(tmp_path) == host


@pytest.mark.parametrize("after", ["[boot]\n", "launch.py start\n"])
def test_turning_systemd_on_under_our_wsl_heading_outlasts_us(tmp_path, after):
    layout, conf = host_with(tmp_path, {**WSL, "etc/wsl.conf": "[user]\ndefault = dev\n"}), tmp_path / "etc/wsl.conf"
    boot.define(layout)
    conf.write_text(conf.read_text().replace(after, f"{after}systemd=true\n"))
    boot.remove(layout)
    assert conf.read_text() == "[user]\ndefault = dev\n\n[boot]\nsystemd=true\n"


def test_cron_in_a_container_is_not_counted_on(tmp_path):
    assert not boot.starts_at_boot(host_with(tmp_path, {"etc/cron.d/a": "", "usr/sbin/cron": "", ".dockerenv": ""}))


@pytest.mark.programs("systemd-analyze")
@pytest.mark.parametrize("scope", ["enterprise", "user"])
def test_systemd_accepts_the_unit_from_an_awkward_path(tmp_path, scope):
    layout = layout_for("linux", scope, str(tmp_path / "100% é $HOME"))
    layout.python.parent.mkdir(parents=True)
    layout.python.symlink_to("/usr/bin/true")
    (tmp_path / systemd.UNIT).write_bytes(systemd.unit_text(layout))
    done = subprocess.run(["systemd-analyze", "verify", tmp_path / systemd.UNIT], capture_output=True, text=True)
    assert done.returncode == 0 and systemd.UNIT not in done.stderr, done.stderr
