# From a trace's fault names to nodeward's fault types. Case does not matter. `ignore` leaves a
# fault out, as if no monitor saw it. Edit this, and pass it back with --mapping.
#
# The entries for the InfiniteHBD trace (github.com/stepfun-ai/InfiniteHBD-Trace) are
# model-labelled: each is the type that a shipped detector would give the cause in its name, and
# the trace's authors have not checked them. Left out are the names with no cause, and those that no
# shipped detector sees: a board's battery, and a NIC's PCIe width.
"Hardware Failure / GPU / GPU DBE(Double Bit ECC) > Threshold": GPUDoubleBitEccError
"Hardware Failure / GPU / GPU Lost": GPUDeviceLost
"Hardware Failure / GPU / GPU device unknow error": GPUDeviceLost
"Hardware Failure / GPU / nvidia-smi Timeout": GPUUnresponsive
"Hardware Failure / GPU / GPU PCI link width low": GPUPCIeDegraded
"Hardware Failure / GPU / GPU Temperature High": GPUTempError
"Hardware Failure / GPU / GPU xid Error": GPUXIDWarningError
"Hardware Failure / Fan / Speed Critical (Sensor)": NodeFanFailure
"Hardware Failure / Power Supply / Power Supply Failure detected": NodePowerSupplyFailure
"Hardware Failure / Parameter Plane Cable / Link Down": RDMALinkDown
"Hardware Failure / NIC / NIC Lost": RDMALinkDown
"Hardware Failure / NIC / NIC Link Speed low": RDMALinkDegraded
"Other Failure / System Crash / Server down": NodeNotReady
"Software Failure / File System / FS: Multiple Disk FS Error": NodeFilesystemReadOnly
