"""Format 1, whose workflows rebuilt their state by running the policy code again.

That code is gone, so a run's state is read from its history: its input is converted, and its
signals and activity results are given to today's state machines. Whatever the history records of a
decision (IDs, cordons, permits, commands, tickets, threads) overrides what they would decide.
"""
