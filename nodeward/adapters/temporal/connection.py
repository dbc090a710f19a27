"""The connection to Temporal, and how payloads are written."""

import logging
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import timedelta
from typing import Any, TypeVar

from temporalio.api.common.v1 import Payload
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client, WorkflowQueryFailedError, WorkflowQueryRejectedError
from temporalio.contrib.pydantic import (
    PydanticJSONPlainPayloadConverter,
    PydanticPayloadConverter,
    pydantic_data_converter,
)
from temporalio.converter import CompositePayloadConverter, PayloadCodec
from temporalio.runtime import LogForwardingConfig, LoggingConfig, Runtime, TelemetryConfig
from temporalio.service import RPCError, RPCStatusCode, TLSConfig

from nodeward.config.certificates import presenting, read_pem, trusting
from nodeward.config.connections import TemporalTls
from nodeward.config.models import Temporal
from nodeward.errors import ServiceError
from nodeward.model.wording import one_line
from nodeward.policies.records import adapter

# Smaller payloads stay readable in the Temporal UI.
_COMPRESS_ABOVE = 128 * 1024
_ZLIB = b"binary/zlib"

Value = TypeVar("Value")


class _Json(PydanticJSONPlainPayloadConverter):
    """Each workflow gets a converter of its own, and would otherwise build every schema again."""

    def from_payload(self, payload: Payload, type_hint: type | None = None) -> Any:
        return adapter(type_hint or Any).validate_json(payload.data)


class _Converter(CompositePayloadConverter):
    _PARTS = tuple(
        _Json() if isinstance(one, PydanticJSONPlainPayloadConverter) else one
        for one in PydanticPayloadConverter().converters.values()
    )

    def __init__(self) -> None:
        super().__init__(*self._PARTS)


class _Compression(PayloadCodec):
    async def encode(self, payloads: Sequence[Payload]) -> list[Payload]:
        return [
            Payload(
                metadata={"encoding": _ZLIB},
                data=zlib.compress(payload.SerializeToString(), level=1),
            )
            if len(payload.data) > _COMPRESS_ABOVE
            else payload
            for payload in payloads
        ]

    async def decode(self, payloads: Sequence[Payload]) -> list[Payload]:
        return [
            Payload.FromString(zlib.decompress(payload.data))
            if payload.metadata.get("encoding") == _ZLIB
            else payload
            for payload in payloads
        ]


CODEC = _Compression()
CONVERTER = replace(
    pydantic_data_converter, payload_converter_class=_Converter, payload_codec=CODEC
)


async def decode(payloads: Sequence[Payload], kind: type[Value]) -> Value:
    """The first of a history event's payloads."""
    first: Value = (await CONVERTER.decode(payloads[:1], [kind]))[0]
    return first


async def connect(settings: Temporal, *, lazy: bool = False) -> Client:
    """With `lazy`, nothing is sent until the client is used. A worker cannot use such a client."""
    with as_service_error():
        return await Client.connect(
            settings.address,
            namespace=settings.namespace,
            api_key=settings.api_key.get_secret_value() if settings.api_key else None,
            tls=_tls(settings.tls) if settings.tls else bool(settings.api_key),
            data_converter=CONVERTER,
            lazy=lazy,
            connect_timeout=timedelta(seconds=5),
        )


def _tls(files: TemporalTls) -> TLSConfig:
    """The files are tried first, since the SDK would not say which of them is wrong."""
    tls = TLSConfig(domain=files.server_name)
    if files.ca_file:
        trusting("temporal.tls.caFile", files.ca_file)
        tls.server_root_ca_cert = read_pem("temporal.tls.caFile", files.ca_file)
    if files.cert_file and files.key_file:
        presenting("temporal.tls", files.cert_file, files.key_file)
        tls.client_cert = read_pem("temporal.tls.certFile", files.cert_file)
        tls.client_private_key = read_pem("temporal.tls.keyFile", files.key_file)
    return tls


def forward_logs() -> None:
    """The SDK's core would write its own lines, in its own format. Call this before `connect`."""
    forwarding = LogForwardingConfig(logging.getLogger("temporalio"), append_target_to_name=False)
    logs = replace(LoggingConfig.default, forwarding=forwarding)
    Runtime.set_default(
        Runtime(telemetry=TelemetryConfig(logging=logs)), error_if_already_set=False
    )


async def ping(client: Client) -> None:
    with as_service_error():
        await client.workflow_service.describe_namespace(
            DescribeNamespaceRequest(namespace=client.namespace), timeout=timedelta(seconds=2)
        )


@contextmanager
def as_service_error(on_timeout: str = "Temporal does not answer in time") -> Iterator[None]:
    try:
        yield
    except TimeoutError as error:
        raise ServiceError(on_timeout) from error
    except RPCError as error:
        if error.status in (RPCStatusCode.DEADLINE_EXCEEDED, RPCStatusCode.CANCELLED):
            raise ServiceError(on_timeout) from error
        raise ServiceError(f"Temporal: {one_line(error.message)}") from error
    # The SDK reports a connection that fails as a RuntimeError, with the cause at its far end.
    except (RuntimeError, WorkflowQueryFailedError, WorkflowQueryRejectedError) as error:
        raise ServiceError(f"Temporal: {one_line(str(error), 400)}") from error


@contextmanager
def unless_missing() -> Iterator[None]:
    try:
        yield
    except RPCError as error:
        if error.status is not RPCStatusCode.NOT_FOUND:
            raise
