"""A ticket holds what a vendor asks for, and closing it brings the node back."""

from nodeward.lab.machines import MODEL
from tests.adapters.tickets.standins import READABLE
from tests.builders import ECC, LOST, alert
from tests.rig import until


async def test_closing_the_ticket_as_done_verifies_and_a_failure_reopens_it(rig):
    async with READABLE[0]() as tracker:
        tracker.lag = 0.5
        tracker.lose_reply()
        (machine,) = await rig.start(
            config={"tickets": tracker.settings}, timeouts={"verify": "500ms"}
        )
        await rig.patch(machine, providerID="metal://rack-4/slot-2")
        await rig.fire(alert(ECC, machine, UUID="GPU-9", xid="48", pci_bus_id="0000:cb:00.0"))
        await rig.waits(machine, phase="awaiting-repair")
        machine.break_gpu(LOST)
        await rig.fleet.report(machine)
        (ticket,) = await until(lambda: tracker.tickets)
        for words in ("metal://rack-4/slot-2", "GPU-9", "0000:cb:00.0", "Xids: 48", "Cordoned"):
            assert words in ticket.body
        assert MODEL.replace(" ", "-") in ticket.body

        tracker.close(ticket, done=False, by="triage")
        await rig.waits(machine, "which does not release the node", phase="awaiting-repair")
        tracker.close(ticket, done=True, by="technician")
        await until(lambda: ticket.open and any("7 of 8" in said for said in ticket.comments))
        assert machine.cordoned

        handle = await rig.workflow(machine)

        async def has_settled_to_watching():
            pending = (await handle.describe()).raw_description.pending_activities
            names = [activity.activity_type.name for activity in pending if activity.state == 2]
            return names == ["watchTicket"]

        async def looks_add_no_events():
            events, looks = (await handle.describe()).history_length, len(tracker.requests)
            await until(lambda: len(tracker.requests) > looks + 3)
            return (await handle.describe()).history_length == events

        await until(has_settled_to_watching)
        # A timer of an earlier step may still fire.
        await until(looks_add_no_events, within=20)

        machine.repair()
        await rig.fleet.report(machine)
        tracker.close(ticket, done=True, by="technician")
        await rig.released(machine, reboots=0)
        await until(lambda: "back in service" in ticket.comments[-1])
        assert (tracker.tickets, ticket.open) == ([ticket], False)
        assert (await rig.show(machine))["ticket"]["url"].startswith(tracker.url)
