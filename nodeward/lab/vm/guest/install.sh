# Runs once, inside the new root folder, before that becomes a disk.
set -eu
[ -e /etc/nodeward-lab-guest ]

ssh-keygen -q -t ed25519 -N '' -f /root/key
install -D -m 600 /root/key.pub /root/.ssh/authorized_keys
echo "[127.0.0.1]:* $(cat /etc/ssh/ssh_host_ed25519_key.pub)" > /root/known_hosts
echo gpu-1 > /etc/hostname
echo '127.0.0.1 localhost gpu-1' > /etc/hosts
echo 'nameserver 127.0.0.1' > /etc/resolv.conf

# Debian's own initrd, udev and networkd would make each emulated boot several times as long.
mkdir -p /early/bin /early/root
cp /bin/busybox /early/bin/
modprobe -S "$(ls /lib/modules)" --all --show-depends virtio_pci virtio_blk virtio_net virtio_rng |
  awk '!seen[$2]++ {print $2}' > /early/modules
xargs cp --parents -t /early < /early/modules
cat > /early/init <<'END'
#!/bin/busybox sh
/bin/busybox --install -s /bin
while read -r module; do insmod "$module"; done < /modules
ip address add 10.0.2.15/24 dev eth0
ip link set eth0 up
ip route add default via 10.0.2.2
mount -t devtmpfs dev /dev
mount -t ext4 /dev/vda /root
exec switch_root /root /sbin/init
END
chmod +x /early/init
(cd /early && find . | busybox cpio -o -H newc > /initrd)
systemctl mask getty.target timers.target modprobe@.service e2scrub_reap.service \
  systemd-udevd.service systemd-udev-trigger.service systemd-udevd-control.socket systemd-udevd-kernel.socket
