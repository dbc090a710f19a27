"""Reboot, then power cycle, then a ticket or a replacement."""

from tests.builders import ECC, LOST, PCIE, alert, resolved
from tests.rig import until

SHORT = {"verify": "1s", "reboot": "2s", "deadKubelet": "1s"}
RECYCLE = {"name": "isolate", "steps": ["cordon", "drain", "replace"]}


def admin(rig):
    """Deleting nodes takes more than the lab's engine is granted."""
    return {"kubernetes": {"kubeconfig": str(rig.lab.kubernetes.kubeconfig("admin"))}}


async def test_each_rung_is_tried_once_and_in_order(rig):
    cured, deaf, broken = await rig.start(3, cluster=rig.power_cycle, timeouts=SHORT)
    cured.needs_cold_start, deaf.ignores_reboots = {LOST}, True
    for machine in (cured, broken):
        machine.break_gpu(LOST, incurable=True)
    await rig.fire(*(alert(LOST, machine) for machine in rig.machines))

    await rig.released(cured)
    await rig.released(deaf)
    await rig.waits(broken, "7 of 8", phase="awaiting-repair")
    for machine in rig.machines:
        assert len(machine.reboots) == len(machine.power_cycles) == 1
        assert machine.reboots < machine.power_cycles
    assert (await rig.status())["pools"][0]["budgets"]["maxHealNodesPerHour"]["used"] == 3


async def test_a_reboot_pod_that_is_refused_is_no_ground_for_a_power_cycle(rig):
    cluster = {**rig.power_cycle, "reboot": {"pod": {"namespace": "absent"}}}
    (machine,) = await rig.start(cluster=cluster, timeouts=SHORT)
    await rig.fire(alert(LOST, machine))
    await rig.waits(machine, "the reboot pod was refused", phase="needs-person")
    assert not machine.power_cycles


async def test_a_monitoring_outage_is_no_ground_for_a_power_cycle(rig):
    (machine,) = await rig.start(config=rig.prometheus, cluster=rig.power_cycle, timeouts=SHORT)
    machine.exporting = False
    await rig.fire(alert(PCIE, machine))
    await rig.waits(machine, "no fresh", phase="awaiting-repair")
    assert not machine.power_cycles


async def test_a_dead_kubelet_leads_to_the_power_button_or_to_a_person(rig):
    power_cycled, by_hand = await rig.start(
        2,
        cluster=rig.power_cycle,
        timeouts={"deadKubelet": "1s"},
        runbooks=[
            {
                "name": "soft",
                "steps": ["cordon", "drain", "reboot", "verify", "uncordon"],
                "ladder": ["ticket"],
            }
        ],
        rules={PCIE: {"runbook": "soft"}},
    )
    for machine in rig.machines:
        await rig.pod(machine, f"job-{machine.name}")
        machine.up = False
        await rig.fleet.report(machine)
    await rig.fire(alert(LOST, power_cycled), alert(PCIE, by_hand))

    await rig.released(power_cycled, reboots=0)
    assert len(power_cycled.power_cycles) == 1
    await rig.waits(by_hand, "The kubelet is down", phase="needs-person")
    assert not by_hand.power_cycles


async def test_a_dead_kubelet_does_not_override_a_disruption_budget(rig):
    (machine,) = await rig.start(cluster=rig.power_cycle, timeouts={**SHORT, "drain": "3s"})
    await rig.pod(machine, "db")
    await rig.protect("db")
    machine.up = False
    await rig.fleet.report(machine)
    await rig.fire(alert(LOST, machine))
    await rig.waits(machine, "PodDisruptionBudget", phase="needs-person")
    assert not machine.power_cycles


async def test_two_nodes_that_claim_one_bmc_get_no_power_cycle(rig):
    liar, neighbour = await rig.start(2, cluster=rig.power_cycle, timeouts=SHORT)
    for machine in rig.machines:
        await rig.patch(machine, annotations={"nodeward.dev/bmc": "127.0.0.9"})
    liar.ignores_reboots = True
    await rig.fire(alert(LOST, liar))
    await rig.waits(liar, f"{neighbour.name} gives the same BMC", phase="needs-person")
    assert not liar.power_cycles


async def test_a_replacement_takes_the_tickets_place_under_the_same_approval(rig):
    cluster = {"replace": {"delete": "Node"}, **admin(rig)}
    (machine,) = await rig.start(cluster=cluster, runbooks=[RECYCLE], rule={"approve": ["reboot"]})
    job = await rig.pod(machine, "job")
    await rig.fire(alert(ECC, machine))
    asked = (await rig.waits(machine, "approval to replace"))["approval"]
    assert not job()

    await rig.command("approve", machine, approval=asked["id"])
    assert await (await rig.workflow(machine)).result() == "The node was deleted."
    assert (await rig.api.call("GET", f"/api/v1/nodes/{machine.name}")).status == 404
    assert not rig.panel.tickets(machine)
    budgets = (await rig.status())["pools"][0]["budgets"]
    assert (budgets["maxHealNodesPerHour"]["used"], budgets["maxHealConcurrency"]["used"]) == (1, 0)


async def test_a_node_claim_is_deleted_only_if_it_points_back(rig):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    definition = {
        "group": "karpenter.sh",
        "scope": "Cluster",
        "names": {"plural": "nodeclaims", "kind": "NodeClaim"},
        "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
    }
    await rig.create(
        "/apis/apiextensions.k8s.io/v1/customresourcedefinitions",
        {"metadata": {"name": "nodeclaims.karpenter.sh"}, "spec": definition},
    )
    claims = "/apis/karpenter.sh/v1/nodeclaims"

    async def served():
        return (await rig.api.call("GET", claims)).ok

    await until(served)
    cluster = {"replace": {"delete": "NodeClaim"}, **admin(rig)}
    owner, liar = await rig.start(2, cluster=cluster, runbooks=[RECYCLE])
    kind = {"apiVersion": "karpenter.sh/v1", "kind": "NodeClaim"}
    body = {**kind, "metadata": {"name": rig.name}, "status": {"nodeName": owner.name}}
    reference = {
        **kind,
        "name": rig.name,
        "uid": (await rig.create(claims, body))["metadata"]["uid"],
    }
    for machine in rig.machines:
        patch = {"metadata": {"ownerReferences": [reference]}}
        await rig.api.call("PATCH", f"/api/v1/nodes/{machine.name}", patch)

    await rig.fire(alert(ECC, liar))
    await rig.waits(liar, "belongs to another node", phase="needs-person")
    await rig.fire(alert(ECC, owner))

    async def deleted():
        return (await rig.api.call("GET", f"{claims}/{rig.name}")).status == 404

    await until(deleted)


async def test_a_repeat_offender_gets_a_ticket_and_no_third_reboot(rig):
    (machine,) = await rig.start()
    for count in (1, 2):
        await rig.fire(alert(LOST, machine))
        await rig.until(lambda count=count: len(machine.uncordons) == count)
        await rig.closed(machine)
    # The count must not live in the node's own workflows.
    await (await rig.workflow(machine)).result()
    await rig.delete_workflow(machine)

    await rig.fire(alert(LOST, machine))
    await rig.waits(machine, "incident number 3", phase="awaiting-repair")
    assert len(machine.reboots) == 2


async def test_a_fault_type_of_the_operators_own(rig):
    fan = {
        "type": "FanStopped",
        "matchers": [{"matchLabels": {"alertname": "NodeHardware", "part": "fan"}}],
        "runbook": "heal",
        "durationTime": "0s",
    }
    (machine,) = await rig.start(unhealthyConditions=[fan])
    await rig.pod(machine, "job")
    firing = alert("NodeHardware", machine, part="fan")
    receipt = await rig.fire(firing, alert("NodeHardware", machine, part="disk"))
    assert (receipt["stored"], receipt["unmatched"]) == (1, 1)

    # No reading is known for it, so its alert must at least have stopped.
    await rig.waits(machine, "FanStopped to resolve", phase="verifying")
    await rig.fire(resolved(firing))
    await rig.released(machine)
