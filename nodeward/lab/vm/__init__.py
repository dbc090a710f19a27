"""A QEMU virtual machine with a real kubelet, as a node of the lab. Only its GPUs are made up."""
