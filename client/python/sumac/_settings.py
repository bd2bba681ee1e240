"""How to reach a server: its address, TLS and the token."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Literal, TypeAlias, TypedDict

import grpc

from sumac._errors import never_left
from sumac._options import check_names
from sumac._target import is_loopback, is_one_server, proxy_variable

FilePath: TypeAlias = str | os.PathLike[str]

DEFAULT_RETRIES = 4

_CHANNEL_OPTIONS = {
    "grpc.max_receive_message_length": -1,
    # Else all clients of a process would share one socket for a target.
    "grpc.use_local_subchannel_pool": 1,
    # gRPC's own pauses, from one second to two minutes, would outlast the retries.
    "grpc.initial_reconnect_backoff_ms": 100,
    "grpc.max_reconnect_backoff_ms": 2_000,
    # In gRPC's own 30 seconds between two lookups of a name, all its replicas may be replaced.
    "grpc.dns_min_time_between_resolutions_ms": 500,
    # Ends the calls to a machine that has vanished without closing its connections.
    "grpc.keepalive_time_ms": 30_000,
    "grpc.http2.max_pings_without_data": 0,
}

# A replica that is stopping says so through its health, and gets no more calls.
_SPREADING = json.dumps(
    {"loadBalancingConfig": [{"round_robin": {}}], "healthCheckConfig": {"serviceName": ""}}
)


class ClientOptions(TypedDict, total=False):
    """What a client takes beside its target."""

    # Seconds that a method may take, with its retries, unless it is given its own.
    timeout: float | None
    # How many more times to try a call that is safe to repeat, while it is UNAVAILABLE.
    retries: int
    # Uses TLS. Each of the next four implies it.
    tls: bool
    # A PEM file of the authorities to trust, in place of gRPC's default ones.
    tls_ca: FilePath | None
    # PEM files of the client's certificate and key, for mutual TLS.
    tls_cert: FilePath | None
    tls_key: FilePath | None
    # The name to expect in the server's certificate, if it is not the target's.
    tls_server_name: str | None
    # The bearer token, or a file whose first token it is. With neither, $SUMAC_TOKEN.
    token: str | None
    token_file: FilePath | None
    # This process's path to the server's --shared-memory, if that differs; False for none. By
    # default $SUMAC_SHARED_MEMORY, where "off" is for none.
    shared_memory: FilePath | Literal[False] | None
    # gRPC's channel arguments, such as {"grpc.enable_http_proxy": 0}.
    channel_options: Mapping[str, str | int]


def check_options(options: ClientOptions) -> None:
    """As far as that takes no files."""
    check_names(options, ClientOptions.__optional_keys__)
    if options.get("retries", 0) < 0:
        raise ValueError(f"retries is {options['retries']}; use 0 or more")
    if options.get("token") is not None and options.get("token_file") is not None:
        raise ValueError("token and token_file are both set; set one")
    if (options.get("tls_cert") is None) != (options.get("tls_key") is None):
        raise ValueError("only one of tls_cert and tls_key is set; mutual TLS needs both")


class Settings:
    """A client's options, checked, with their files read. They can be pickled."""

    def __init__(self, target: str | None, options: ClientOptions) -> None:
        check_options(options)
        if target is None:
            target = os.environ.get("SUMAC_TARGET") or "127.0.0.1:50051"
        self.target = target
        self.names_one_server = is_one_server(target)
        self.timeout = options.get("timeout")
        self.retries = options.get("retries", DEFAULT_RETRIES)
        self.shared_memory = _shared_memory(options, self.names_one_server)
        token = _token(options)
        self.metadata = (("authorization", f"Bearer {token}"),) if token else ()
        self._pems = _pems(options)
        direct = {"grpc.enable_http_proxy": 0} if is_loopback(target) else {}
        self._arguments = {**_CHANNEL_OPTIONS, **direct, **options.get("channel_options", {})}
        if name := options.get("tls_server_name"):
            self._arguments["grpc.ssl_target_name_override"] = name

    def open_channel(self, spread: bool) -> grpc.Channel:
        """With `spread`, calls take turns among the target's addresses. Else they keep to one."""
        config = {"grpc.service_config": _SPREADING} if spread else {}
        arguments = list({**config, **self._arguments}.items())
        if self._pems is None:
            return grpc.insecure_channel(self.target, arguments)
        credentials = grpc.ssl_channel_credentials(*self._pems)
        return grpc.secure_channel(self.target, credentials, arguments)

    def advice(self, code: grpc.StatusCode, message: str) -> str | None:
        """Which options might mend a failure that gRPC or the server cannot put in our terms."""
        if code == grpc.StatusCode.UNAUTHENTICATED and not self.metadata:
            return "give the client token= or token_file=, or set SUMAC_TOKEN"
        proxy = self._arguments.get("grpc.enable_http_proxy", 1) and proxy_variable(self.target)
        # Only a certificate shows that a proxy has let the connection through.
        if proxy and never_left(code, message) and "certificate" not in message.lower():
            return (
                f"the proxy in ${proxy} did not lead to it; "
                "check that, or add the host to $no_proxy"
            )
        if "failed to connect" not in message or "Connection refused" in message:
            return None
        if self._pems is None:
            return "if the server uses TLS, give the client tls=True or tls_ca="
        return "check that the server uses TLS, and tls_ca, tls_server_name, tls_cert and tls_key"


def _shared_memory(options: ClientOptions, one_server: bool) -> str | None:
    """The folder; empty for the one that the server names, and None for none."""
    given: object = options.get("shared_memory")
    if given is None:
        given = os.environ.get("SUMAC_SHARED_MEMORY") or None
    if given is False or given == "off" or not hasattr(os, "posix_fallocate"):
        return None
    if isinstance(given, str | os.PathLike):
        return os.path.abspath(given)
    # Of several servers, some would be elsewhere.
    return "" if one_server or given is True else None


def _token(options: ClientOptions) -> str:
    token, path = options.get("token"), options.get("token_file")
    if path is not None:
        token = _text("token_file", path).strip().partition("\n")[0]
        if not token:
            raise ValueError(f"token_file {str(path)!r} holds no token")
    token = (os.environ.get("SUMAC_TOKEN", "") if token is None else token).strip()
    if not (token.isascii() and token.isprintable()):
        raise ValueError("the token has a character that gRPC cannot send; use printable ASCII")
    return token


def _pems(options: ClientOptions) -> tuple[bytes | None, ...] | None:
    """The authorities, the key and the certificate; None without TLS."""
    ca, key, cert = options.get("tls_ca"), options.get("tls_key"), options.get("tls_cert")
    if (
        not options.get("tls")
        and ca is None
        and cert is None
        and not options.get("tls_server_name")
    ):
        return None
    return _pem("tls_ca", ca), _pem("tls_key", key), _pem("tls_cert", cert)


def _pem(option: str, path: FilePath | None) -> bytes | None:
    if path is None:
        return None
    text = _text(option, path)
    if "-----BEGIN " not in text:
        raise ValueError(f"{option} {str(path)!r} is not a PEM file")
    return text.encode()


def _text(option: str, path: FilePath) -> str:
    text = Path(path).read_text("utf-8-sig", errors="replace")
    if "\0" in text:
        raise ValueError(
            f"{option} {str(path)!r} is not UTF-8 text; save it so, not as UTF-16 or DER"
        )
    return text
