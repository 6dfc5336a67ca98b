"""The settings that the DICOM port and the HTTP port share."""

from ipaddress import ip_address

from pydantic import FilePath, IPvAnyAddress, field_validator

from pleura.node.settings.base import Seconds, Section


class ServerTls(Section):
    certificate: FilePath
    key: FilePath
    client_ca: FilePath | None = None
    """If set, only clients with a certificate from this authority can connect."""


class Server(Section):
    host: IPvAnyAddress = ip_address("127.0.0.1")
    tls: ServerTls | None = None
    idle_timeout_s: Seconds = 60

    @field_validator("host", mode="before")
    @classmethod
    def _allow_localhost(cls, host: object) -> object:
        return "127.0.0.1" if host == "localhost" else host
