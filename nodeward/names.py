"""The names under which the engine appears in Temporal. Stored histories depend on them."""

COORDINATOR = "Coordinator"
REMEDIATION = "Remediation"

# The coordinator's signals, update and queries.
ALERTS = "alerts"
FLEET_CHANGED = "fleetChanged"
PROGRESS = "progress"
PAUSE = "pause"
REQUEST = "request"
STATUS = "status"
NODE = "node"
CLEARANCE = "clearance"
BURST_STANDS = "burstStands"
POOLS = "pools"
STATE = "state"
SUMMARY = "summary"
# A query, and the memo in which each run carries the books of the one before.
BOOKS = "books"

# A remediation's signals and query.
ORDERS = "orders"
WAITING = "waiting"
CASE = "case"

# Search attributes: four keywords, and a list of them.
SEARCH_BY = ("NodewardCluster", "NodewardPool", "NodewardNode", "NodewardPhase")
SEARCH_BY_FAULT = "NodewardFault"

# The workflow that holds one batch of finished records, and its activity.
ARCHIVE = "Archive"
STORE_RECORDS = "storeRecords"

AUDIT_LOGGER = "nodeward.audit"


def task_queue(cluster: str) -> str:
    return f"nodeward/{cluster}"


def archive_id(cluster: str, number: int) -> str:
    return f"history/{cluster}/{number}"


def coordinator_id(cluster: str) -> str:
    return f"coordinator/{cluster}"


def remediation_id(cluster: str, node: str) -> str:
    return f"remediation/{cluster}/{node}"
