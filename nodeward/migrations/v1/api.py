"""The entry point. This module is an `adapters.temporal.upgrades.Migration`."""

from nodeward.migrations.v1.audit_log import read_audit_line
from nodeward.migrations.v1.coordinator import read_coordinator, read_signal
from nodeward.migrations.v1.remediation import read_remediation
from nodeward.migrations.v1.takeover import take_over

__all__ = ["read_audit_line", "read_coordinator", "read_remediation", "read_signal", "take_over"]
