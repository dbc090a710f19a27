"""nodeward: a remediation engine for GPU clusters."""
