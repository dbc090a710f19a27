"""Real servers and simulated machines on loopback, for the demo and the tests.

The lab makes its own kubeconfig and never reads the user's. Its kubelets run nothing: a pod is
only a record in the API server, so not even a reboot pod can reach this machine. The one real
kubelet runs inside a virtual machine.
"""
