apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: gpu-problem-detector
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: gpu-problem-detector
  template:
    metadata:
      labels:
        app.kubernetes.io/name: gpu-problem-detector
    spec:
      serviceAccountName: gpu-problem-detector
      priorityClassName: system-node-critical
      # The GPU Operator sets this label. Without the operator, name your GPU nodes another way.
      nodeSelector:
        nvidia.com/gpu.present: "true"
      tolerations:
        - operator: Exists
      # The pause process then reaps an nvidia-smi that had to be killed.
      shareProcessNamespace: true
      containers:
        - name: node-problem-detector
          image: node-problem-detector
          # Only these two monitors, so that it can run beside a detector that is already there.
          command:
            - /node-problem-detector
            - --config.system-log-monitor=/etc/gpu-checks/kernel-log.json
            - --config.custom-plugin-monitor=/etc/gpu-checks/nvidia-smi.json
            # Scrape this port for the count of lockups, which upstream's rules do not keep.
            - --prometheus-address=0.0.0.0
          ports:
            - name: metrics
              containerPort: 20257
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
          # It reads /dev/kmsg, and opens the GPUs without being allocated one.
          securityContext:
            privileged: true
          resources:
            requests:
              cpu: 20m
              memory: 80Mi
            limits:
              memory: 256Mi
          volumeMounts:
            - name: checks
              mountPath: /etc/gpu-checks
              readOnly: true
            - name: state
              mountPath: /state
            - name: kmsg
              mountPath: /dev/kmsg
              readOnly: true
            - name: host
              mountPath: /host
              readOnly: true
              # The GPU Operator mounts its driver after this pod has started.
              mountPropagation: HostToContainer
      volumes:
        - name: checks
          configMap:
            name: gpu-problem-detector
        - name: state
          emptyDir: {}
        - name: kmsg
          hostPath:
            path: /dev/kmsg
        - name: host
          hostPath:
            path: /
