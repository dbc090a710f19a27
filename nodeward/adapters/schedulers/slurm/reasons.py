"""Tells the reasons that Slurm gives a drain by itself from those that people write.

Slurm signs its own as root or SlurmUser, as administrators do, so only the wording tells.
"""

import re

# slurmd writes these over any reason, when it meets trouble with a job or with the machine.
_FROM_SLURMD = re.compile(
    r"(Kill task failed|Job step not running)( \(JobId=[^)]*\))?"
    r"|SlurmdSpoolDir is full|Cannot collect energy data\.|switch_g_job_postfini failed"
    r"|Failed to set node feature\(s\): '[^']*'"
)
# slurmctld does so when a node registers. The reason stays after the node is repaired.
_FROM_REGISTRATION = re.compile(
    r"gres/\S+ (count (reported lower|too low|changed)|type (\(|changed)|GRES )"
    r"|Low (socket\*core\*thread count|CPUs|RealMemory|TmpDisk)($|, | \(reported)"
    r"|Could not unpack gres data|CoreSpec differ|RestrictedCoresPerGPU[=:]"
    r"|Reported active features \(|Failed to (parse dynamic_conf|set topology ')"
    r"|Node unexpectedly rebooted$"
)
_APPENDED = re.compile(r"( : (reboot (issued|complete|timed out)|Not responding))+$")


def is_from_slurmd(reason: str) -> bool:
    return bool(_FROM_SLURMD.fullmatch(_APPENDED.sub("", reason)))


def is_from_slurm(reason: str) -> bool:
    return is_from_slurmd(reason) or bool(_FROM_REGISTRATION.match(_APPENDED.sub("", reason)))
