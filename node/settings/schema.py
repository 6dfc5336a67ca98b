"""Every setting, with its default. docs/configuration.md says what each means."""

import re
from ipaddress import ip_address
from pathlib import Path
from typing import Literal, Self
from urllib.parse import quote

from platformdirs import user_data_path
from pydantic import Field, FilePath, HttpUrl, IPvAnyAddress, IPvAnyNetwork, SecretStr, field_validator, model_validator

from pleura.node.settings.base import AETitle, Folder, Name, Port, Seconds, Section
from pleura.node.settings.peers import Archive, Destination, FolderDestination, Webhook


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


class AllowedSender(Section):
    address: IPvAnyNetwork
    ae_title: AETitle | None = None


class Dicom(Server):
    port: Port = 11112
    ae_title: AETitle = "PLEURA"
    senders: tuple[AllowedSender, ...] = ()
    max_associations: int = Field(default=64, ge=1)

    @model_validator(mode="after")
    def _guard_the_network(self) -> Self:
        if not self.host.is_loopback and not self.senders:
            raise ValueError(f"to listen on {self.host}, list who may send under [[dicom.senders]]")
        return self


Role = Literal["sender", "monitor", "viewer", "reader", "operator"]
VIEWER_FIELD = re.compile(r"\{(study_uid|series_uid|accession)\}")


class User(Section):
    password: SecretStr = Field(min_length=12)
    role: Role = "sender"
    """The default role can only send, so that a password stored in a PACS's configuration reveals no patient data."""


class Http(Server):
    port: Port = 8080
    url: HttpUrl | None = None
    users: dict[Name, User] = Field(default_factory=dict)
    session_hours: float = Field(default=12, gt=0)
    session_idle_minutes: float = Field(default=60, gt=0)
    proxies: tuple[IPvAnyNetwork, ...] = ()
    max_connections: int = Field(default=256, ge=2)
    unencrypted: bool = False
    viewer_url: str | None = None

    @property
    def has_users(self) -> bool:
        """Without users, the node's secret is the way in."""
        return bool(self.users)

    @property
    def address(self) -> str:
        """The URL at which people reach the dashboard, without a slash at its end."""
        if self.url:
            return str(self.url).rstrip("/")
        host = "localhost" if self.host.is_unspecified else f"[{self.host}]" if self.host.version == 6 else self.host
        return f"{'https' if self.tls else 'http'}://{host}:{self.port}"

    @property
    def is_https(self) -> bool:
        return self.address.startswith("https:")

    def viewer_link(self, **fields: str) -> str | None:
        """Fill in `viewer_url`. Return None if a field in it is empty, since a viewer may then match any patient."""
        if not self.viewer_url or not all(fields[name] for name in VIEWER_FIELD.findall(self.viewer_url)):
            return None
        return VIEWER_FIELD.sub(lambda found: quote(fields[found[1]], safe=""), self.viewer_url)

    @field_validator("url")
    @classmethod
    def _check_url(cls, url: HttpUrl | None) -> HttpUrl | None:
        if url and not re.fullmatch(r"https?://[^/@]+/", str(url)):
            raise ValueError("give only a scheme, a host and perhaps a port, such as https://pleura.example.org")
        return url

    @field_validator("users")
    @classmethod
    def _refuse_shared_passwords(cls, users: dict[str, User]) -> dict[str, User]:
        """A bearer token is a password alone, so it must tell its user."""
        owners: dict[str, str] = {}
        for name, user in users.items():
            if (first := owners.setdefault(user.password.get_secret_value(), name)) != name:
                raise ValueError(f"{first} and {name} have the same password; give each user their own")
        return users

    @field_validator("viewer_url")
    @classmethod
    def _check_viewer_url(cls, url: str | None) -> str | None:
        rest, fields = VIEWER_FIELD.subn("\0", url or "")
        if url is not None and not (fields and re.fullmatch(r"https?://[^/?#{}\0]+[/?#][^{}]*", rest)):
            raise ValueError("give an http or https URL with {study_uid}, {series_uid} or {accession} after its host")
        return url

    @model_validator(mode="after")
    def _guard_the_network(self) -> Self:
        if not self.host.is_loopback and not self.has_users:
            raise ValueError(f"to listen on {self.host}, add a user with a password under [http.users.NAME]")
        shows_patients = any(user.role not in ("sender", "monitor") for user in self.users.values())
        if shows_patients and not (self.host.is_loopback or self.tls or self.unencrypted):
            raise ValueError(
                f"to show patients' data on {self.host}, set http.tls, or http.unencrypted = true if a proxy encrypts"
            )
        return self


class SpoolSettings(Section):
    min_free_gb: float = Field(default=2, ge=0)
    max_object_mb: float = Field(default=2048, gt=0)
    keep_images_hours: float = Field(default=72, ge=0, le=876_000)


class AnalysisSettings(Section):
    all_series: bool = False
    allow_children: bool = False
    lull_s: Seconds = 0.5
    quiet_s: Seconds = 3
    long_wait_s: Seconds = 60
    old_after_days: int = Field(default=2, ge=0, le=36_500)


class Workers(Section):
    count: int = Field(default=1, ge=0)
    device: str | None = Field(default=None, pattern=r"^(cpu|cuda(:\d+)?)$")
    job_timeout_s: Seconds = 900
    silence_s: Seconds = Field(default=30, ge=3)


class Settings(Section):
    data_dir: Folder = Field(default_factory=lambda: user_data_path("pleura") / "node")
    database_url: SecretStr | None = None
    drain_s: Seconds = 60
    dicom: Dicom = Dicom()
    http: Http = Http()
    spool: SpoolSettings = SpoolSettings()
    analysis: AnalysisSettings = AnalysisSettings()
    workers: Workers = Workers()
    destinations: dict[Name, Destination] = Field(default_factory=dict)
    archives: dict[Name, Archive] = Field(default_factory=dict)

    @property
    def spool_dir(self) -> Path:
        return self.data_dir / "spool"

    @property
    def effective_destinations(self) -> dict[str, Destination]:
        """The configured destinations, plus a folder in the data directory if none of them receives result files."""
        if all(isinstance(destination, Webhook) for destination in self.destinations.values()):
            return {
                "default folder": FolderDestination(path=self.data_dir / "results", create=True),
                **self.destinations,
            }
        return self.destinations
