"""The settings of the HTTP port, and of who may use it."""

import re
from typing import Literal, Self
from urllib.parse import quote

from pydantic import Field, HttpUrl, IPvAnyNetwork, SecretStr, field_validator, model_validator

from pleura.node.settings.base import Name, Port, Seconds, Section
from pleura.node.settings.peers import ClientTls
from pleura.node.settings.server import Server

Role = Literal["sender", "monitor", "viewer", "reader", "operator"]
VIEWER_FIELD = re.compile(r"\{(study_uid|series_uid|accession)\}")


class User(Section):
    password: SecretStr = Field(min_length=12)
    role: Role = "sender"
    """The default role can only send, so that a password stored in a PACS's configuration reveals no patient data."""


class Oidc(Section):
    issuer: str
    client_id: str
    client_secret: SecretStr
    roles: dict[Role, tuple[str, ...]] = Field(min_length=1)
    """For each role, the values of the claim that give it."""
    roles_claim: str = "groups"
    name_claim: str = "name"
    scopes: tuple[str, ...] = ("profile",)
    tls: ClientTls = ClientTls()
    timeout_s: Seconds = 20

    @field_validator("issuer")
    @classmethod
    def _check_issuer(cls, issuer: str) -> str:
        if not re.fullmatch(r"(https://[\w.-]+|http://(localhost|127\.0\.0\.1))(:\d+)?(/[^?#\s]*)?", issuer):
            raise ValueError("give the provider's https URL, without /.well-known/openid-configuration")
        return issuer


class Http(Server):
    port: Port = 8080
    url: HttpUrl | None = None
    users: dict[Name, User] = Field(default_factory=dict)
    oidc: Oidc | None = None
    session_hours: float = Field(default=12, gt=0)
    session_idle_minutes: float = Field(default=60, gt=0)
    proxies: tuple[IPvAnyNetwork, ...] = ()
    max_connections: int = Field(default=256, ge=2)
    unencrypted: bool = False
    viewer_url: str | None = None

    @property
    def has_users(self) -> bool:
        """Without users, the node's secret is the way in."""
        return bool(self.users or self.oidc)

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
        if self.oidc and not self.url:
            raise ValueError("oidc needs http.url, the address to which the provider sends people back")
        roles = {*(user.role for user in self.users.values()), *(self.oidc.roles if self.oidc else ())}
        shows_patients = not roles <= {"sender", "monitor"}
        if shows_patients and not (self.host.is_loopback or self.tls or self.unencrypted):
            raise ValueError(
                f"to show patients' data on {self.host}, set http.tls, or http.unencrypted = true if a proxy encrypts"
            )
        return self
