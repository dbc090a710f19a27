"""What the clouds' agents write on a Node is read as a notice, or as none."""

import pytest

from nodeward.adapters.schedulers.kubernetes.notices import read_notice
from nodeward.model.notices import Notice
from nodeward.model.runbooks import Step

AWS, GKE, EVENT = "aws-node-termination-handler/", "cloud.google.com/", "instance-event-0d59"
TAINT, LABEL = {f"{AWS}scheduled-maintenance": EVENT}, {f"{AWS}event-id": EVENT}
START, ENDING = f"{GKE}scheduled-maintenance-time", {f"{GKE}impending-node-termination": ""}
WHEN, AT = "Scheduled: Thu, 29 Oct 2026 14:34:26 GMT. DurationInSeconds: -1.", 1793284466
ID = "218E4ED7-0000-4000-8000-000000000001"
STOP = Notice(EVENT, "aws", "scheduled-maintenance", None, Step.POWER_CYCLE)


def node(labels=None, taints=None, conditions=()):
    listed = [{"key": key, "value": value} for key, value in (taints or {}).items()]
    return {
        "metadata": {"labels": labels},
        "spec": {"taints": listed},
        "status": {"conditions": list(conditions)},
    }


def aks(message, kind="VMEventScheduled", status="True"):
    return node(conditions=[{"type": kind, "status": status, "message": message}])


def gke(deadline):
    return Notice("gcp", "gcp", "host-maintenance", deadline)


@pytest.mark.parametrize(
    ("raw", "notice"),
    [
        (node(taints=TAINT), STOP),
        (node(LABEL | {f"{AWS}action": "UncordonAfterReboot"}), STOP),
        (
            node({"eks.amazonaws.com/nodegroup": "gpus"}, TAINT),
            Notice(EVENT, "aws", "scheduled-maintenance", None, Step.REPLACE),
        ),
        (node({START: "1733083200"}), gke(1733083200)),
        (node({START: "1733083200"}, ENDING), gke(1733083200)),
        (node({f"{GKE}active-node-maintenance": "ONGOING"}), gke(None)),
        (node(taints={f"{GKE}maintenance-window-started": ""}), gke(None)),
        (aks(f"Redeploy {WHEN} EventId: {ID}"), Notice(ID, "azure", "Redeploy", AT)),
        (aks(f"Reboot {WHEN}"), Notice("Reboot", "azure", "Reboot", AT)),
        (aks("Reboot Started. DurationInSeconds: -1."), Notice("Reboot", "azure", "Reboot")),
        (aks(WHEN, "TerminateScheduled"), Notice("Terminate", "azure", "Terminate", AT)),
        (aks(f"Reboot {WHEN}".replace("29", "99")), Notice("Reboot", "azure", "Reboot")),
    ],
)
def test_maintenance_is_read_with_its_deadline_and_remedy(raw, notice):
    assert read_notice(raw) == notice


@pytest.mark.parametrize(
    "raw",
    [
        node(),
        node(LABEL),
        node(taints={f"{AWS}rebalance-recommendation": "x"}),
        node(taints=TAINT | {f"{AWS}spot-itn": "x"}),
        node({f"{GKE}gke-spot": "true"}, ENDING),
        aks(f"Freeze {WHEN}"),
        aks(f"Preempt {WHEN}"),
        aks(f"Reboot {WHEN}", status="False"),
        aks(f"Reboot {WHEN} It is restarted as requested by authorized user"),
    ],
)
def test_what_needs_no_drain_is_no_notice(raw):
    assert read_notice(raw) is None


@pytest.mark.parametrize("bad", [None, 7, "", "nan", "-1", "9" * 5000, "²" * 10, [], [None], {}])
def test_bad_text_is_no_notice_and_no_error(bad):
    whole = {"metadata": {"labels": bad}, "spec": {"taints": bad}, "status": {"conditions": bad}}
    parts = dict.fromkeys(whole, bad)
    for raw in (whole, parts, node({START: bad}), aks(bad), aks(WHEN, bad)):
        assert read_notice(raw) is None
