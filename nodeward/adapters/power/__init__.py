"""Ways to reboot a machine. `base` says what the engine needs from one."""
