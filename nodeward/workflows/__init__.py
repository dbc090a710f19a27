"""The durable workflows: thin shells around the state machines in `nodeward.policies`."""
