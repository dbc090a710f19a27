"""A real node_exporter reads a made-up sysfs and procfs, and the rules judge what it serves."""

import pytest
from prometheus_client.parser import text_string_to_metric_families

from nodeward.faults.hosts import SYMPTOMS
from nodeward.lab.monitoring import answers, loopback_client
from nodeward.programs.process import Process, free_port
from tests.alert_rules import test_host_rules as rules
from tests.alert_rules.promtool import MINUTES, tell
from tests.conftest import program

COLLECTORS = ("dmi", "edac", "filesystem", "hwmon", "infiniband", "interrupts", "mdadm")
COUNTERS = (
    "link_downed symbol_error port_rcv_errors link_error_recovery local_link_integrity_errors"
)
EDAC, HWMON = "sys/devices/system/edac/mc/mc0", "sys/class/hwmon/hwmon0"
MOUNTS = "/dev/sda /data ext4 {} 0 0\n/dev/sdb /images ext4 ro 0 0"
MOUNT_INFO = "1 1 8:0 / /data rw - ext4 /dev/sda {}\n2 1 8:16 / /images ro - ext4 /dev/sdb ro"
INTERRUPTS = "  CPU0 CPU1\nMCE: 0 {} Machine check exceptions\nMCP: 9 9 Machine check polls"
MIRROR = """Personalities : [raid1]
md0 : active raid1 {}
  1024 blocks super 1.2 {}
{}

unused devices: <none>"""
PROGRESS = "  [=>...................]  {} =  8.5% (87/1024) finish=1.0min speed=200K/sec"


def port(device, name):
    return f"sys/class/infiniband/mlx5_{device}/ports/1/{name}"


def card(device, kind, rate):
    about = {"board_id": "MT_0000000838", "fw_ver": "28.39.1002", "hca_type": kind}
    link = {"state": "4: ACTIVE", "phys_state": "5: LinkUp", "link_layer": "InfiniBand"}
    return {
        **{f"sys/class/infiniband/mlx5_{device}/{name}": text for name, text in about.items()},
        **{port(device, name): text for name, text in (link | {"rate": f"{rate} Gb/sec"}).items()},
        **{port(device, f"counters/{name}"): 0 for name in COUNTERS.split()},
    }


def mounts(option):
    return {"proc/1/mounts": MOUNTS.format(option), "proc/1/mountinfo": MOUNT_INFO.format(option)}


def mirror(members, status, progress=""):
    return {"proc/mdstat": MIRROR.format(members, status, progress and PROGRESS.format(progress))}


HEALTHY = {
    **card(0, "MT4129", 400),
    **card(1, "MT4129", 400),
    **card(2, "MT4126", 400),
    **card(3, "MT4127", 25),
    **{
        f"{EDAC}/{name}": 0
        for name in ("ce_count", "ce_noinfo_count", "ue_count", "ue_noinfo_count")
    },
    f"{HWMON}/name": "pmbus",
    f"{HWMON}/fan1_input": 9000,
    f"{HWMON}/fan2_input": 0,
    f"{HWMON}/in1_input": 230_000,
    "sys/class/dmi/id/product_name": "GPU server",
    "proc/interrupts": INTERRUPTS.format(0),
    **mounts("rw"),
    **mirror("sda[0] sdb[1]", "[2/2] [UU]"),
}

# What changes at minute 10, and the alert that follows. None removes a file.
CHANGES = {
    "a port is down": ({port(0, "state"): "1: DOWN", port(0, "rate"): "10 Gb/sec"}, rules.DOWN),
    "a card is gone": (dict.fromkeys(card(0, "", 0)), rules.MISSING),
    "a link is slow": ({port(0, "rate"): "100 Gb/sec (1X NDR)"}, rules.SLOW),
    "a filesystem is read-only": (mounts("ro"), rules.READ_ONLY),
    "a mirror lacks a disk": (mirror("sda[0]", "[2/1] [U_]"), rules.DISK),
    "a spare has replaced a disk": (mirror("sda[0] sdb[1](F) sdc[2]", "[2/2] [UU]"), rules.DISK),
    "memory has failed": ({f"{EDAC}/ue_count": 1}, rules.MEMORY),
    "a machine check": ({"proc/interrupts": INTERRUPTS.format(1)}, rules.MEMORY),
    "a fan stands": ({f"{HWMON}/fan1_input": 0}, rules.FAN),
    "a power cord is out": ({f"{HWMON}/in1_input": 0}, rules.POWER),
    "a RAID check": (mirror("sda[0] sdb[1]", "[2/2] [UU]", "check"), None),
    "a rebuild": (mirror("sda[0] sdb[2]", "[2/1] [U_]", "recovery"), None),
    "other ports are down": ({port(2, "state"): "1: DOWN", port(3, "state"): "1: DOWN"}, None),
}


def lay_out(root, files):
    for path in sorted(root.rglob("*"), reverse=True):
        path.rmdir() if path.is_dir() else path.unlink()
    for folder in ("data", "images"):
        (root / folder).mkdir()
    for name, text in files.items():
        if text is not None:
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(f"{text}\n")


async def scrapes(folder):
    """For the healthy machine and for each change: every series, and its value."""
    root, address, found = folder / "root", f"127.0.0.1:{free_port()}", {}
    root.mkdir()
    lay_out(root, HEALTHY)
    argv = [
        program("prometheus-node-exporter", "prometheus-node-exporter"),
        f"--web.listen-address={address}",
        "--web.disable-exporter-metrics",
        "--collector.disable-defaults",
        *(f"--collector.{name}" for name in COLLECTORS),
        *(f"--path.{name}fs={root / name}" for name in ("sys", "proc")),
        f"--path.rootfs={root}",
    ]
    exporter = Process("node-exporter", argv, folder)
    exporter.start()
    try:
        await exporter.until_ready(lambda: answers(f"http://{address}/metrics"))
        async with loopback_client() as client:
            for title, (changed, _) in {"healthy": ({}, None), **CHANGES}.items():
                lay_out(root, HEALTHY | changed)
                text = (await client.get(f"http://{address}/metrics")).text
                found[title] = {
                    (sample.name, tuple(sample.labels.items())): sample.value
                    for family in text_string_to_metric_families(text)
                    for sample in family.samples
                }
    finally:
        exporter.kill()
    return found


@pytest.mark.slow
async def test_the_rules_read_what_it_really_serves(promtool, tmp_path):
    found = await scrapes(tmp_path)
    healthy = found.pop("healthy")
    wanted = {s.metric for symptoms in SYMPTOMS.values() for s in symptoms}
    assert {name for name in wanted if name.startswith("node_")} <= {name for name, _ in healthy}
    stories = {}
    for title, after in found.items():
        series = [
            (
                key[0],
                dict(key[1], instance="@"),
                f"{healthy.get(key, '-')}*10 {after.get(key, '-')}",
            )
            for key in healthy | after
        ]
        alert = CHANGES[title][1]
        stories[title] = rules.story(*series, *([rules.fires(alert, 12, MINUTES)] if alert else []))
    assert tell(promtool, tmp_path, rules.host_rules(), stories) == dict.fromkeys(stories, "")
