"""The coordinator's decisions as one state machine.

`alerts`, `survey`, `progress` and `commands` apply events to the `State`. `decide` then says
what to do. Time is always an argument, so a day of budgets runs in microseconds.
"""
