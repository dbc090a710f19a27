"""The activities that the coordinator starts, other than those for tickets, chat and reports."""

from nodeward.model.fields import HOUR, MINUTE
from nodeward.model.incidents import Disk, Question
from nodeward.policies.coordinator.cordons import Cordon, Cordoned
from nodeward.policies.coordinator.remediations import Delivery
from nodeward.policies.coordinator.state import GangCheck
from nodeward.policies.machine import Activity

# No round runs during a batch of cordons, so a slow cluster gets only this long for one.
CORDON_FOR = 6.0

# A local activity saves a trip through the task queue, but no query is answered while it runs.
CORDON = Activity(
    "cordon",
    list[Cordon],
    list[Cordoned],
    CORDON_FOR + 30,
    attempts=1,
    local=True,
    must_finish=True,
)
# By a second try there may be a pause, so a failed batch is decided again.
CORDON_BURST = Activity(
    "cordonBurst",
    list[Cordon],
    list[Cordoned],
    CORDON_FOR + 30,
    schedule_to_start=5,
    attempts=1,
    must_finish=True,
)
# A regular activity, so that a permit is on record before anyone uses it.
DELIVER = Activity("deliverAssignments", list[Delivery], list[str], 10, 0, must_finish=True)
CONFIRM = Activity("confirmFaults", list[Question], list[str], 3 * MINUTE, 0)
FIND_POD_VOLUMES = Activity("findPodVolumes", list[Disk], list[str], 3 * MINUTE, 0)
REQUEUE_GANGS = Activity("requeueBrokenGangs", list[GangCheck], list[list[str]], HOUR)
# It takes each node with its incident.
FIND_ENDED = Activity("findEndedRemediations", dict[str, str], list[str], 10 * MINUTE)
# It gives each node's UID, which is empty if the node is gone.
READ_UIDS = Activity("readNodeUids", list[str], list[str], MINUTE, 0)
# It takes each node with the incident that its hold names, and gives the nodes that it has changed.
REMOVE_HOLDS = Activity("removeStaleHolds", dict[str, str], list[str], MINUTE, 0)
# It gives those of the nodes that run no job.
FIND_IDLE = Activity("findIdle", list[str], list[str], MINUTE, 0, attempts=1)
