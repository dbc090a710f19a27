"""One node's way through its runbook, as a state machine. The workflow performs its steps."""
