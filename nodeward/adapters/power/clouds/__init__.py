"""Drivers that reboot, stop and start, or replace a cloud's instance."""
