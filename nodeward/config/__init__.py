"""Reading nodeward.yaml and the policy files, with errors that say what to change."""
