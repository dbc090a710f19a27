"""A process that can be killed, frozen and replaced, with the CPU time that it has used."""

import os
import resource
import signal


def cpu_time(who=resource.RUSAGE_CHILDREN):
    usage = resource.getrusage(who)
    return usage.ru_utime + usage.ru_stime


class Server:
    def __init__(self, kind, process):
        self.kind, self.process = kind, process
        self.cpu, self.is_frozen, self._is_leaving = 0.0, False, False

    @property
    def is_up(self):
        return self.process.running and not self.is_frozen

    @property
    def has_crashed(self):
        return self.process.ended_by_itself and not self._is_leaving

    def start(self):
        if not self.process.running:
            self.process.start()

    def kill(self):
        # A child's time is counted when it is waited for.
        before = cpu_time()
        self.process.kill()
        self.cpu += cpu_time() - before
        self.is_frozen = False

    async def replace(self, process):
        self._is_leaving = True
        await self.process.stop(grace=30)
        self.process, self._is_leaving = process, False
        self.start()

    def freeze(self):
        os.kill(self._pid, signal.SIGSTOP)
        # This returns once the kernel has stopped it.
        os.waitid(os.P_PID, self._pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        self.is_frozen = True

    def thaw(self):
        if self.is_frozen:
            os.kill(self._pid, signal.SIGCONT)
        self.is_frozen = False

    @property
    def _pid(self):
        return self.process._popen.pid
