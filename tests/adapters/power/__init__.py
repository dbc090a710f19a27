"""The SSH, Redfish and IPMI drivers, against real servers on loopback."""
