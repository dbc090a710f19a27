"""Schedulers own the nodes and the jobs on them. `base` says what the engine needs from one."""
