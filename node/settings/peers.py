"""The systems that the node calls: destinations of results, and archives of old studies."""

from typing import Annotated, Any, Literal
from urllib.parse import unquote, urlsplit

from pydantic import Field, FilePath, HttpUrl, SecretStr, model_validator

from pleura.node.settings.base import AETitle, Folder, Port, Seconds, Section

DicomObject = Literal["seg", "sr", "summary", "outlines"]
DICOM_OBJECTS: tuple[DicomObject, ...] = ("seg", "sr", "summary")
Notice = Literal["finished", "failed", "withdrawn", "alert", "large_effusion"]
NOTICES: tuple[Notice, ...] = ("finished", "failed", "withdrawn", "alert", "large_effusion")


class ClientTls(Section):
    """The peer's certificate is always verified: against `ca`, or else against the usual public authorities."""

    ca: FilePath | None = None
    certificate: FilePath | None = None
    key: FilePath | None = None


class Peer(Section):
    check_every_s: float = Field(default=30, ge=0, le=86400)
    """0 turns the checks off."""


class Recipient(Peer):
    """The settings that every kind of destination has."""

    wait_for_acceptance: bool = False


class ObjectStore(Recipient):
    """A destination that takes the files of a result."""

    plain_sr: bool = False


class HttpPeer(Peer):
    url: HttpUrl
    username: str | None = None
    password: SecretStr | None = None
    token: SecretStr | None = None
    tls: ClientTls | None = None
    timeout_s: Seconds = 60

    @model_validator(mode="before")
    @classmethod
    def _take_credentials_out_of_the_url(cls, given: Any) -> Any:
        if not isinstance(given, dict) or not (url := urlsplit(str(given.get("url", "")))).username:
            return given
        bare = url._replace(netloc=url.netloc.rpartition("@")[2]).geturl()
        return {"username": unquote(url.username), "password": unquote(url.password or "")} | given | {"url": bare}

    @model_validator(mode="after")
    def _check_consistency(self) -> "HttpPeer":
        if self.tls and self.url.scheme != "https":
            raise ValueError("tls is set, so url must start with https://")
        if self.password and not self.username:
            raise ValueError("password needs a username")
        return self


class DicomPeer(Peer):
    host: str
    port: Port
    ae_title: AETitle
    tls: ClientTls | None = None
    timeout_s: Seconds = 60


class OrthancDestination(HttpPeer, ObjectStore):
    kind: Literal["orthanc"] = "orthanc"
    objects: tuple[DicomObject, ...] = Field(default=DICOM_OBJECTS, min_length=1)


class DicomwebDestination(HttpPeer, ObjectStore):
    kind: Literal["dicomweb"] = "dicomweb"
    objects: tuple[DicomObject, ...] = Field(default=DICOM_OBJECTS, min_length=1)


class DicomDestination(DicomPeer, ObjectStore):
    kind: Literal["dicom"] = "dicom"
    objects: tuple[DicomObject, ...] = Field(default=DICOM_OBJECTS, min_length=1)


class FolderDestination(ObjectStore):
    kind: Literal["folder"] = "folder"
    path: Folder
    create: bool = False
    objects: tuple[DicomObject | Literal["json"], ...] = Field(default=(*DICOM_OBJECTS, "json"), min_length=1)


class Webhook(HttpPeer, Recipient):
    kind: Literal["webhook"] = "webhook"
    events: tuple[Notice, ...] = Field(default=NOTICES, min_length=1)


class DicomwebArchive(HttpPeer):
    kind: Literal["dicomweb"] = "dicomweb"


class DicomArchive(DicomPeer):
    kind: Literal["dicom"] = "dicom"


Destination = Annotated[
    OrthancDestination | DicomwebDestination | DicomDestination | FolderDestination | Webhook,
    Field(discriminator="kind"),
]
Archive = Annotated[DicomwebArchive | DicomArchive, Field(discriminator="kind")]
