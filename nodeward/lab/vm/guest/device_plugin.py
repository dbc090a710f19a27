"""Offers the kubelet eight made-up GPUs. It runs in the virtual machine, with Debian's gRPC."""

import signal
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc

FOLDER, LOST = "/var/lib/kubelet/device-plugins", Path("/run/gpus/lost")


def field(number: int, value: bytes) -> bytes:
    """A protobuf field of under 128 bytes."""
    return bytes([number << 3 | 2, len(value)]) + value


def devices(*_: object) -> Iterator[bytes]:
    before = None
    while True:
        if (lost := LOST.exists()) != before:
            health = [b"Unhealthy" if lost else b"Healthy", *[b"Healthy"] * 7]
            yield b"".join(field(1, field(1, b"%d" % n) + field(2, health[n])) for n in range(8))
        before = lost
        time.sleep(1)


def main() -> None:
    methods = {
        "GetDevicePluginOptions": grpc.unary_unary_rpc_method_handler(lambda *_: b""),
        "Allocate": grpc.unary_unary_rpc_method_handler(lambda *_: field(1, b"")),
        "ListAndWatch": grpc.unary_stream_rpc_method_handler(devices),
    }
    kubelet = grpc.insecure_channel(f"unix:{FOLDER}/kubelet.sock")
    grpc.channel_ready_future(kubelet).result()
    handler = grpc.method_handlers_generic_handler("v1beta1.DevicePlugin", methods)
    server = grpc.server(ThreadPoolExecutor(), [handler])
    server.add_insecure_port(f"unix:{FOLDER}/gpus.sock")
    server.start()
    request = field(1, b"v1beta1") + field(2, b"gpus.sock") + field(3, b"nvidia.com/gpu")
    kubelet.unary_unary("/v1beta1.Registration/Register")(request)
    # A kubelet that starts deletes the socket. systemd then starts this program again.
    while Path(FOLDER, "gpus.sock").exists():
        time.sleep(1)
    signal.raise_signal(signal.SIGTERM)


if __name__ == "__main__":
    main()
