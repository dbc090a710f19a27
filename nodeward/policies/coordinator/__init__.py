"""The coordinator's decisions as one state machine.

`machine` is the entry point. `alerts`, `node_changes`, `remediations`, `pauses` and `commands`
apply events to the `State`, and mark the nodes that they change as dirty. `rounds` then says what
to do. Time is always an argument, so a day of budgets runs in microseconds.
"""
