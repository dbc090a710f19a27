"""Sources of GPU readings. `base` says what the engine needs from one."""
