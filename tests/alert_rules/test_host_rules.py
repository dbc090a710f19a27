"""The rules for a server's other parts, as real Prometheus code evaluates them."""

import pytest

from nodeward.alert_rules.hosts import host_groups
from nodeward.faults.hosts import SYMPTOMS
from nodeward.faults.thresholds import Thresholds
from tests.alert_rules.promtool import MINUTES, Story, tell

DOWN, FLAPS, SLOW = "RDMALinkDown", "RDMALinkFlapping", "RDMALinkDegraded"
READ_ONLY, DISK, MEMORY = "NodeFilesystemReadOnly", "NodeDiskFailing", "NodeMemoryError"
FAN, POWER, KERNEL = "NodeFanFailure", "NodePowerSupplyFailure", "NodeKernelFault"
MISSING = "RDMADeviceMissing"
G400, G200, G100, G25 = 5e10, 2.5e10, 1.25e10, 3.125e9


def host_rules(own=None, **thresholds):
    groups = host_groups(Thresholds.model_validate(thresholds), own or {})
    return {"groups": [{"name": name, "rules": rules} for name, rules in groups.items()]}


def of(metric, values, **labels):
    return metric, {"instance": "@:9100", **labels}, values


def port(values, device=0, metric="state_id", **labels):
    return of(f"node_infiniband_{metric}", values, device=f"mlx5_{device}", port=1, **labels)


def rate(values, device=0):
    return port(values, device, "rate_bytes_per_second")


def downs(values, device=0):
    return port(values, device, "link_downed_total")


def card(kind, device=0, values=1):
    return of("node_infiniband_info", values, device=f"mlx5_{device}", hca_type=kind)


def mount(values, at="/data", fstype="ext4", device="/dev/sda"):
    return of("node_filesystem_readonly", values, mountpoint=at, fstype=fstype, device=device)


def disk(metric, values):
    return of(f"smartctl_device_{metric}", values, device="nvme0")


def raid(active, failed=0, **states):
    return (
        of("node_md_disks", active, device="md0", state="active"),
        of("node_md_disks", failed, device="md0", state="failed"),
        of("node_md_disks_required", 2, device="md0"),
        *(of("node_md_state", at, device="md0", state=state) for state, at in states.items()),
    )


def edac(values, kind="uncorrectable"):
    return of(f"node_edac_{kind}_errors_total", values, controller=0)


def sensor(values, kind):
    return of("ipmi_sensor_state", values, id=1, name="Status", type=kind)


def hwmon(metric, values):
    return of(f"node_hwmon_{metric}", values, chip="chip", sensor=metric[:3])


def pod(values, resource="nvidia_com_gpu", node="@"):
    labels = {"node": node, "pod": "job", "resource": resource}
    return "kube_pod_container_resource_requests", labels, values


def listed(values=1, node="@", **labels):
    """Any pod. With no labels it is an agent, which cannot take a device."""
    labels = labels or {"pod": "agent", "host_network": "true"}
    return "kube_pod_info", {"node": node, **labels}, values


def claims(values, pod_ip="10.1.0.1"):
    """A pod that may have a claim of DRA, which no series shows."""
    return listed(values, pod="job", host_network="false", created_by_kind="Job", pod_ip=pod_ip)


def interface(values):
    return of("node_network_info", values, device="eth1", adminstate="down")


def climbs(per_minute, minutes=MINUTES):
    return "0*10 " + " ".join(str(step * per_minute) for step in range(1, minutes))


def burst():
    return " ".join(str(minute + 9000 * (minute > 20)) for minute in range(MINUTES))


def fires(alert, since=12, until=MINUTES):
    return {"alertname": alert}, until - since


def story(*parts):
    return Story([p for p in parts if len(p) == 3], [p for p in parts if len(p) == 2], "alertname")


def labelled(**names):
    metric, labels, values = port("4*10 1", job="node", pod="exporter-x")
    alert = {"alertname": DOWN, "remediation": "nodeward", "reading": metric}
    alert |= {"device": "mlx5_0", "port": 1, "instance": "@:9100", **names}
    return Story([(metric, labels | names, values)], [(alert, MINUTES - 12)], by="")


VOLUME = "/data/k8s/pods/x/volumes/kubernetes.io~csi/y/mount"
STORIES = {
    # Ports
    "a port is down, and only `instance` names its node": labelled(),
    "a port is down, and `node` names its node": labelled(node="@"),
    "it is still down after a reboot": story(port("4*10 -*9 1*9 4"), fires(DOWN, 21, 28)),
    "a port that was never up": story(port("1*5 2*5 1"), port(4, 1)),
    "a port that waits for its subnet manager": story(port("4*10 2")),
    "one wrong sample, either way": story(port("4*10 1 4"), port("1*10 4 1", 1)),
    "a virtual function": story(
        port("4*10 1"), card("MT4126"), downs(climbs(1)), card("MT4129", 1)
    ),
    "a virtual machine's port": story(
        port("4*10 1"), card("MT4126"), downs(climbs(1)), fires(DOWN)
    ),
    "its management port": story(
        *(port("4*10 1"), rate(G100), card("MT4122"), port(4, 1), rate(G400, 1), card("MT4126", 1))
    ),
    "the cloud takes one of its ports away": story(
        port("4*10 -"), card("MT4126", 0, "1*10 -"), port(4, 1), card("MT4126", 1)
    ),
    "a physical function": story(port("4*10 1"), card("MT4129"), fires(DOWN)),
    "a management port": story(port("4*10 1"), rate(G100), port(4, 1), rate(G400, 1)),
    "a management port alone": story(port("4*10 1"), rate(G25), downs(climbs(1))),
    "a storage port": story(port("4*10 1"), rate(G200), port(4, 1), rate(G400, 1), fires(DOWN)),
    "a port that is down has no rate": story(port("4*10 1"), rate(f"{G400}*10 1e9"), fires(DOWN)),
    "a device is gone": story(port("4*10 -"), port(4, 1), listed(), fires(DOWN)),
    "a device is gone, and nothing shows the pods": story(
        port("4*10 -"), port(4, 1), fires(MISSING)
    ),
    "the same, if only the node and others' pods are shown": story(
        *(port("4*10 -"), port(4, 1), ("kube_node_info", {"node": "@"}, 1), listed(node="far")),
        fires(MISSING),
    ),
    "a pod takes a device through DRA, and it is not back when the pod ends": story(
        port("4*10 -"), port(4, 1), listed(), claims("-*9 1*21 -"), fires(DOWN, 32)
    ),
    "the pod had waited long for its volumes": story(
        port("4*30 -"), port(4, 1), listed(), claims("1*45 -", ""), claims("-*45 1")
    ),
    "the pod came while kube-state-metrics was down": story(
        *(port("4*10 -"), port(4, 1), listed("1*5 -*15 1"), claims("-*20 1")),
        fires(MISSING, 12, 20),
    ),
    "a device goes long after such a pod started": story(
        port("4*30 -"), port(4, 1), claims(1), fires(DOWN, 32)
    ),
    "a virtual function is gone": story(port("4*10 -"), card("MT4126", 0, "1*10 -"), port(4, 1)),
    "the driver is loaded again": story(port("4*10 -*9 4"), port("4*10 -*9 4", 1)),
    "pods take devices on many nodes": story(
        *(port(at, n, node=node) for node in "abc" for n, at in enumerate(("4*10 -", 4))),
        *(listed(node=node) for node in "abc"),
    ),
    "a pod takes a device, and keeps it": story(port("4*10 -"), port(4, 1), pod("-*9 1")),
    "the same, on a node that is known by its address": story(
        *(port("4*10 -"), port(4, 1), pod("-*9 1", "example_com_hostdev", "n")),
        ("kube_node_info", {"node": "n", "internal_ip": "@"}, 1),
    ),
    "the pod ends, and the device is not back": story(
        port("4*10 -"), port(4, 1), pod("-*9 1*21 -"), listed(), fires(DOWN, 32)
    ),
    "a device goes in the middle of a job": story(
        port("4*30 -"), port(4, 1), pod(1), fires(DOWN, 32)
    ),
    "an agent with no device, or a pod on another node, takes none": story(
        *(port("4*10 -"), port(4, 1), listed("-*9 1"), pod("-*9 1", "cpu")),
        *(pod("-*9 1", node="far"), fires(DOWN)),
    ),
    "a pod hands an interface back, switched off": story(
        port("4*10 1"), interface("-*10 1"), downs("0*10 1 2 3")
    ),
    "a port goes down, and the job's end hands an interface back": story(
        port("4*10 1"), interface("-*11 1"), fires(DOWN)
    ),
    "another interface was always off": story(port("4*10 1"), interface(1), fires(DOWN)),
    "a boot renumbers the ports": story(port("4*10 - 1"), port("1*10 - 4", 1)),
    "a management port gets another's name, and goes down": story(
        port("4*30 1"), rate(f"{G400}*10 {G25}"), port(4, 1), rate(f"{G25}*10 {G400}", 1)
    ),
    "a boot renames the ports": story(port("4*10 -"), port("-*11 4", 1)),
    "a boot swaps a fast and a slow port": story(
        port(4), port(4, 1), rate(f"{G400}*10 {G200}"), rate(f"{G200}*10 {G400}", 1)
    ),
    "links come up late in a boot": story(
        port("4*10 -*5 1*6 4"), of("node_boot_time_seconds", "-99999*10 -*5 840")
    ),
    "a smaller machine takes over the address": story(
        port("4*10 -"),
        port(4, 1),
        mount("0*10 1"),
        of("node_dmi_info", "1*10 -", product_name="large"),
        of("node_dmi_info", "-*10 1", product_name="small"),
    ),
    "a link flaps": story(downs(climbs(1, 7)), fires(FLAPS, 14, 43)),
    "a boot ends the alert": story(downs(climbs(1, 7) + " 0"), fires(FLAPS, 14, 16)),
    "a link that flapped long ago, and twice now": story(downs("200*10 201 201 202")),
    "wrong samples of a counter": story(downs("9*10 0 9 9 0 9 9 99 9")),
    "a boot's own link downs": story(
        downs("0*10 -*3 1 2 3 4"), of("node_boot_time_seconds", "-99999*10 -*3 720")
    ),
    "a link is slower": story(port(4), rate(f"{G400}*10 {G100}"), fires(SLOW)),
    "wrong samples of a rate": story(port(4), rate(f"{G200}*10 {G400} {G200}*9 0*9 {G200}")),
    "a link counts errors": story(port(climbs(50), 0, "symbol_error_total"), fires(SLOW, 14)),
    "one burst among a few errors": story(port(burst(), 0, "symbol_error_total")),
    "a few errors, or one burst": story(
        port(climbs(2), 0, "symbol_error_total"), port("0*10 9000", 1, "symbol_error_total")
    ),
    "errors on a port that was never up": story(port(1), port(climbs(50), 0, "symbol_error_total")),
    # Filesystems
    "a filesystem turns read-only": story(mount("0*10 1"), fires(READ_ONLY)),
    "one that always was": story(mount(1, "/")),
    "one that an update wrote to": story(mount("1*5 0*9 1", "/usr")),
    "a network filesystem": story(mount("0*10 1", fstype="nfs4")),
    "a pod's volume": story(mount("0*10 1", "/var/lib/kubelet/pods/x/volumes/y")),
    "the same, wherever the kubelet or a storage driver mounts it": story(
        mount("0*10 1", "/data/k8s/pods/x/volumes/y"),
        mount("0*10 1", "/data/k8s/plugins/kubernetes.io/csi/y/globalmount"),
        mount("0*10 1", "/var/lib/osd/mounts/y", device="/dev/pxd/pxd1"),
    ),
    "a driver's own directory, or a claim's name": story(
        mount("0*10 1", "/data/k8s/plugins/disk.csi.example.com/y"),
        mount("0*10 1", "/var/lib/driver/mnt/pvc-0a1b2c3d-1111", device="/dev/sdb"),
    ),
    "a driver's mount with any name, which came with a pod's volume": story(
        mount("-*5 0*10 1", "/srv/y"), mount("-*5 0*10 1", VOLUME)
    ),
    "a data disk that a driver has since served a volume from": story(
        mount("0*20 1"), mount("-*5 0*15 1", VOLUME), fires(READ_ONLY, 22)
    ),
    "the root disk, which always served one": story(
        mount("0*10 1", "/"), mount("0*10 1", VOLUME), fires(READ_ONLY)
    ),
    "the kubelet's own disk": story(mount("0*10 1", "/var/lib/kubelet"), fires(READ_ONLY)),
    "a read-only view of a writable disk": story(mount("0*10 1"), mount(0, "/")),
    # Disks
    "a critical warning": story(disk("critical_warning", "0*10 6"), fires(DISK)),
    "a warm disk": story(disk("critical_warning", "0*10 2"), disk("smart_status", "1*10 0")),
    "an impossible warning": story(disk("critical_warning", "0*10 255")),
    "SMART fails": story(disk("smart_status", "1*10 0"), fires(DISK)),
    "a disk with no SMART": story(disk("smart_status", 0)),
    "a failed member": story(*raid(2, "0*10 1"), fires(DISK)),
    "a missing member, until it is rebuilt": story(
        *raid("2*10 1", recovering="0*30 1"), fires(DISK, 12, 30)
    ),
    "a RAID check": story(*raid(2, check="0*10 1")),
    "a mirror that was built with one disk": story(*raid(1)),
    # Memory
    "an uncorrectable error, until a boot": story(edac("0*10 1*40 0"), fires(MEMORY, 12, 50)),
    "an old count, and wrong samples": story(edac("5*10 0 5*9 6 5*9 4294967295*9 5")),
    "corrections go on": story(edac(climbs(500), "correctable"), fires(MEMORY, 14)),
    "one burst among a few corrections": story(edac(burst(), "correctable")),
    "a wrong sample among a few corrections": story(
        edac("0 1 2 3 4 5 91234 7 8 9 10 11 12", "correctable")
    ),
    "a few corrections": story(edac(climbs(5), "correctable")),
    "a machine check": story(of("node_interrupts_total", "0*10 1", type="MCE"), fires(MEMORY)),
    "polls for machine checks": story(of("node_interrupts_total", climbs(1), type="MCP")),
    # Fans and power
    "a fan is critical": story(of("ipmi_fan_speed_state", "0*10 2", name="FAN1"), fires(FAN)),
    "a fan's own sensor": story(sensor("0*10 2", "Fan"), fires(FAN)),
    "an empty header or bay": story(
        of("ipmi_fan_speed_state", 2), hwmon("fan_rpm", 0), sensor(2, "Power Supply")
    ),
    "a warning, and another kind of sensor": story(
        sensor("0*10 1", "Power Supply"), sensor("0*10 2", "Physical Security")
    ),
    "a fan stops": story(hwmon("fan_rpm", "9000*10 0"), fires(FAN)),
    "a fan is switched off": story(hwmon("fan_rpm", "900*10 0"), hwmon("pwm", "80*10 0")),
    "a power supply is critical": story(sensor("0*10 2", "Power Supply"), fires(POWER)),
    "a power supply loses its input": story(hwmon("in_volts", "230*10 0"), fires(POWER)),
    "a rail is switched off": story(hwmon("in_volts", "12*10 0")),
    # The kernel
    "lockups": story(of("problem_counter", climbs(2), reason="SoftLockup"), fires(KERNEL, 14)),
    "one lockup, and jobs that run out of memory": story(
        of("problem_counter", "0*10 1", reason="SoftLockup"),
        of("problem_counter", climbs(2), reason="OOMKilling"),
    ),
    "a policy's own type": story(of("coolant_leak", "0*10 1"), fires("CoolantLeak")),
}

# The rules run at minutes 0, 30 and 60 alone, as if Prometheus were down in between.
OUTAGES = {
    "a port that went in an outage": story(port("4*40 1"), fires(DOWN, 69)),
    "a port that was down before it": story(port("4*20 1"), fires(DOWN, 68)),
    "the same, beside an interface that is off": story(
        port("4*40 1"), interface(1), fires(DOWN, 69)
    ),
    "a filesystem that turned in an outage": story(mount("0*20 _*30 1"), fires(READ_ONLY, 69)),
}
FORGOTTEN = {
    "a port is forgotten after forgetAfter": story(port("4 1"), fires(DOWN, 1, 63)),
    "a data disk is not, while it serves a volume": story(
        mount("0*68 1"), mount("- 0*67 1", VOLUME), fires(READ_ONLY, 68)
    ),
}


@pytest.fixture(scope="module")
def complaints(promtool, tmp_path_factory):
    folder = tmp_path_factory.mktemp("promtool")
    return (
        tell(promtool, folder, host_rules({"CoolantLeak": "coolant_leak > 0"}), STORIES)
        | tell(promtool, folder, host_rules(confirmFor="0s"), OUTAGES, every="30m")
        | tell(promtool, folder, host_rules(confirmFor="0s", forgetAfter="1h"), FORGOTTEN)
    )


@pytest.mark.slow
@pytest.mark.parametrize("every", ["90s", "2m"])
def test_the_same_alerts_fire_at_the_groups_own_intervals(promtool, tmp_path, every):
    rules = host_rules({"CoolantLeak": "coolant_leak > 0"})
    # Its alert lasts for two minutes in all.
    stories = {title: one for title, one in STORIES.items() if title != "a boot ends the alert"}
    found = tell(promtool, tmp_path, rules, stories, every=every, timed=False)
    assert found == dict.fromkeys(stories, "")


def test_the_stories_raise_every_type():
    fired = {labels["alertname"] for one in STORIES.values() for labels, _ in one.alerts}
    assert fired >= SYMPTOMS.keys()


@pytest.mark.parametrize("title", STORIES | OUTAGES | FORGOTTEN)
def test_the_rules(title, complaints):
    assert not complaints[title]
