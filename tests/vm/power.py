"""The emulated BMCs of the power drivers' tests, wired to QEMU's power."""

import asyncio
import ssl
from contextlib import suppress

import httpx

from nodeward.lab.vm.machine import PATIENCE, UUID
from tests.adapters.power import rigs

assert UUID == rigs.SYSTEM_UUID, "the drivers refuse the BMC of another machine"


async def freeze(vm):
    """Stops the processor, as a hard lock-up does."""
    await vm.sh("sync")
    await _tell_qemu(vm, "stop", until=b"paused")


async def revive(vm):
    """For a test that has failed with the machine frozen, or off."""
    if not vm.qemu.running:
        vm.qemu.start()
    else:
        await _tell_qemu(vm, "cont", until=b"running")
    await vm.qemu.until_ready(vm.answers, PATIENCE)


async def _tell_qemu(vm, command, until):
    reader, writer = await asyncio.open_unix_connection(vm.lab.folder / "monitor")
    writer.write(f"{command}\ninfo status\n".encode())
    await reader.readuntil(until)
    writer.close()


class _Bmc:
    def __init__(self, vm, folder):
        self._vm, self._folder, self.switched = vm, folder / "bmc", []
        self._folder.mkdir()

    async def __aenter__(self):
        await self._server.start()
        self._wire = asyncio.create_task(self._follow())
        return self

    async def __aexit__(self, *_):
        self._wire.cancel()
        self._server.process.kill()
        with suppress(asyncio.CancelledError):
            await self._wire

    def _login(self, **more):
        place = {"allowedAddresses": [rigs.HOST], "port": self._server.port}
        return {**place, "user": "nodeward", "password": rigs.PASSWORD, **more}

    async def _follow(self):
        annotation = {"metadata": {"annotations": {"nodeward.dev/bmc": rigs.HOST}}}
        await self._vm.lab.kubernetes.api.call(
            "PATCH", f"/api/v1/nodes/{self._vm.name}", annotation
        )
        async for state in self._states():
            self.switched.append(state)
            # QEMU ends at once, and the guest is not told.
            await self._vm.qemu.stop()
            if state != "off":
                self._vm.qemu.start()


class Ipmi(_Bmc):
    def __init__(self, vm, folder):
        super().__init__(vm, folder)
        self._server = rigs.IpmiSim(self._folder)
        self.settings = {"ipmi": self._login(cipherSuite=3)}

    async def _states(self):
        while True:
            for asked in self._server.asked()[len(self.switched) :]:
                state = {"set power 0": "off", "set power 1": "on"}.get(asked, asked)
                self._server.set_power(on=state != "off")
                yield state
            await asyncio.sleep(0.1)


class Redfish(_Bmc):
    def __init__(self, vm, folder):
        super().__init__(vm, folder)
        self._server = rigs.Sushy(self._folder, rigs.NODE)
        self.settings = {"redfish": self._login(caFile=str(self._server.certificate))}

    async def _states(self):
        """The emulator applies a change only when the system is read, so it is polled."""
        trust = ssl.create_default_context(cafile=self._server.certificate)
        url, before = f"https://{rigs.HOST}:{self._server.port}/redfish/v1/Systems/{UUID}", "on"
        login = ("nodeward", rigs.PASSWORD)
        async with httpx.AsyncClient(verify=trust, auth=login, trust_env=False, timeout=60) as bmc:
            while True:
                if (state := (await bmc.get(url)).json()["PowerState"].lower()) != before:
                    yield (before := state)
                await asyncio.sleep(0.3)
