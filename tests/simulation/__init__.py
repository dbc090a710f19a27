"""The real state machines and activities, in seeded worlds on a virtual clock."""
