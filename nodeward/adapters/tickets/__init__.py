"""Trackers that hardware tickets go to. `base` says what the engine needs from one."""
