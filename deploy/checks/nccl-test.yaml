# An all-reduce across one node's GPUs. Apply it in nodeward's namespace, and name it in a policy:
#
#   checks:
#     - {name: nccl, podTemplate: nccl-test, newNodes: true, every: 7d}
#
# It asks for no GPU, so nodeward gives it all of the node's.
apiVersion: v1
kind: PodTemplate
metadata:
  name: nccl-test
template:
  spec:
    automountServiceAccountToken: false
    containers:
      - name: nccl
        # Replace it with an image that has NVIDIA's nccl-tests on its PATH.
        image: registry.example.com/nccl-tests:2
        command:
          - sh
          - -c
          - |
            # Status 127 says that the check could not run, which is no fault of the node.
            command -v nvidia-smi > /dev/null || exit 127
            gpus=`nvidia-smi -L | grep -c '^GPU '`
            # A bad link often makes it hang, and that must count as a failure.
            output=`timeout -k 30 600 all_reduce_perf -b 1G -e 1G -n 100 -g "$gpus" 2>&1`
            status=$?
            echo "$output"
            [ "$status" = 0 ] || exit "$status"
            echo "$output" | awk '/Avg bus bandwidth/ {print "nodeward-figure busbw-GBps", $NF}'
        env:
          - {name: NCCL_DEBUG, value: WARN}
        securityContext:
          allowPrivilegeEscalation: false
          capabilities: {drop: [ALL]}
        volumeMounts:
          - {name: shm, mountPath: /dev/shm}
    volumes:
      - name: shm
        emptyDir: {medium: Memory, sizeLimit: 2Gi}
