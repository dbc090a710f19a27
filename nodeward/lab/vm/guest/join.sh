# Runs in the first boot of each lab, and makes the machine a node. Its files are in /lab.
set -eu
cd /lab

# With no registry in reach, the pause image and nodeward's default busybox are made here.
mkdir -p image/bin image/tmp
cp /bin/busybox image/bin/
chroot image /bin/busybox --install -s /bin
# A pod that mounts the machine's /usr can then run its programs.
ln -s usr/lib usr/lib64 image/
tar -C image -cf layer.tar .
cat > config.json <<END
{"architecture": "amd64", "os": "linux", "config": {"Cmd": ["sleep", "inf"], "Env": ["PATH=/bin"]},
 "rootfs": {"type": "layers", "diff_ids": ["sha256:$(sha256sum layer.tar | cut -c -64)"]}}
END
echo "[{\"Config\": \"config.json\", \"Layers\": [\"layer.tar\"], \"RepoTags\": [\"$IMAGE\"]}]" > manifest.json

cat > /etc/containerd/config.toml <<END
version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "$IMAGE"
cni.bin_dir = "/usr/lib/cni"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options.SystemdCgroup = true
END
mkdir -p /etc/cni/net.d
cat > /etc/cni/net.d/lab.conflist <<END
{"cniVersion": "0.4.0", "name": "lab", "plugins": [{"type": "bridge", "isDefaultGateway": true,
 "ipMasq": true, "ipam": {"type": "host-local", "subnet": "10.88.0.0/24", "dataDir": "/run/cni"}}]}
END

# The exporter serves a file in /run, so a fault that is written there lasts until a real boot.
cat > /etc/tmpfiles.d/gpus.conf <<END
C /run/gpus/dcgm.prom - - - - /lab/dcgm.prom
END
cat > /etc/default/prometheus-node-exporter <<END
ARGS="--web.disable-exporter-metrics --collector.disable-defaults --collector.stat --collector.time --collector.uname --collector.filesystem --collector.textfile --collector.textfile.directory=/run/gpus"
END

service() {
  cat > "/etc/systemd/system/$1.service" <<END
[Unit]
After=containerd.service
[Service]
ExecStart=$2
Environment=GOGC=800
Restart=always
RestartSec=1
[Install]
WantedBy=multi-user.target
END
}
# As an external cloud provider's, the kubelet leaves the node's address as the lab has set it.
service kubelet 'kubelet --config /lab/kubelet.json --kubeconfig /lab/kubeconfig --cloud-provider external --housekeeping-interval 10m'
service device-plugin 'python3 /lab/device_plugin.py'

echo 'UsePAM no' > /etc/ssh/sshd_config.d/lab.conf
# What cannot be stopped then delays a reboot by less than the usual 90 s for each unit.
echo 'DefaultTimeoutStopSec=20s' >> /etc/systemd/system.conf
systemctl daemon-reload
systemd-tmpfiles --create gpus.conf
systemctl restart ssh containerd prometheus-node-exporter
tar -c manifest.json config.json layer.tar | ctr -n k8s.io images import -
systemctl enable --now kubelet device-plugin
sync
