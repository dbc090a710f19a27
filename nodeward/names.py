"""The names under which the engine appears in Temporal. Stored histories depend on them."""

COORDINATOR = "ClusterCoordinator"
REMEDIATION = "NodeRemediation"
FLEET = "FleetBudget"

# The local activities that make each workflow's decisions.
DECIDE_FOR_CLUSTER = "decideForCluster"
DECIDE_FOR_NODE = "decideForNode"
DECIDE_FOR_FLEET = "decideForFleet"

# The query of a coordinator and of a remediation.
RECORDS = "records"

# The coordinator's signals and updates.
ALERTS = "alerts"
FLEET_CHANGED = "fleetChanged"
ANNOUNCEMENT = "engineAnnouncement"
PROGRESS = "remediationProgress"
SEND_PROGRESS = "sendProgress"
PAUSE = "pause"
COMMAND = "command"
ROLLOUT = "rollout"

# A remediation's signals.
ASSIGNMENT = "assignment"
STEP_WAITS = "stepWaits"

# The fleet's workflow: its ID, its task queue and its update.
FLEET_ID, FLEET_QUEUE, REPORT = "fleet", "nodeward-v2-fleet", "report"

# Search attributes: four keywords, and a list of them.
SEARCH_BY = ("NodewardCluster", "NodewardPool", "NodewardNode", "NodewardPhase")
SEARCH_BY_FAULT = "NodewardFault"

# The workflow that holds one batch of finished records, and its activity.
ARCHIVE = "Archive"
STORE_RECORDS = "storeRecords"

# The workflow that tells the owners of jobs, its signal and its activities.
TELL_OWNERS = "TellJobOwners"
OWNER_NOTICE = "notice"
PLAN_OWNER_MESSAGES = "planOwnerMessages"
WRITE_OWNER_EVENTS = "writeOwnerEvents"
SEND_OWNER_MESSAGE = "sendOwnerMessage"

AUDIT_LOGGER = "nodeward.audit"
# Workflows hand audit entries and timings to their process through these.
ENTRIES_LOGGER = "nodeward.decided.entries"
TIMINGS_LOGGER = "nodeward.decided.timings"


def task_queue(cluster: str) -> str:
    return f"nodeward-v2/{cluster}"


def archive_id(cluster: str, number: int) -> str:
    return f"history/{cluster}/{number}"


def coordinator_id(cluster: str) -> str:
    return f"coordinator/{cluster}"


def remediation_id(cluster: str, node: str) -> str:
    return f"remediation/{cluster}/{node}"
