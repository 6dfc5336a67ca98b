"""The systems that the node calls: destinations of results, archives of old studies, and a syslog server."""

from typing import Annotated, Any, ClassVar, Literal
from urllib.parse import unquote, urlsplit

from pydantic import Field, FilePath, HttpUrl, SecretStr, model_validator

from pleura.node.settings.base import AETitle, Folder, Hl7Name, Port, Seconds, Section

DicomObject = Literal["seg", "sr", "summary", "outlines"]
DICOM_OBJECTS: tuple[DicomObject, ...] = ("seg", "sr", "summary")
Notice = Literal["finished", "failed", "withdrawn", "alert", "large_effusion"]
NOTICES: tuple[Notice, ...] = ("finished", "failed", "withdrawn", "alert", "large_effusion")
TakeBack = Literal["rejection_note", "deletion"]
TAKE_BACKS: tuple[TakeBack, ...] = ("rejection_note", "deletion")
REPORT = "report"
"""The one entry in the `objects` of a reporting system."""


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


class SocketPeer(Peer):
    host: str
    port: Port
    tls: ClientTls | None = None
    timeout_s: Seconds = 60


class DicomPeer(SocketPeer):
    ae_title: AETitle


class Syslog(SocketPeer):
    port: Port = 6514
    tls: ClientTls = ClientTls()
    timeout_s: Seconds = 20
    kind: ClassVar[str] = "syslog"


class OrthancDestination(HttpPeer, ObjectStore):
    kind: Literal["orthanc"] = "orthanc"
    objects: tuple[DicomObject, ...] = Field(default=DICOM_OBJECTS, min_length=1)
    take_back: TakeBack | None = None


class DicomwebDestination(HttpPeer, ObjectStore):
    kind: Literal["dicomweb"] = "dicomweb"
    objects: tuple[DicomObject, ...] = Field(default=DICOM_OBJECTS, min_length=1)
    take_back: Literal["rejection_note"] | None = None


class DicomDestination(DicomPeer, ObjectStore):
    kind: Literal["dicom"] = "dicom"
    objects: tuple[DicomObject, ...] = Field(default=DICOM_OBJECTS, min_length=1)
    take_back: Literal["rejection_note"] | None = None
    storage_commitment: bool = False
    commitment_timeout_s: Seconds = 60


class FolderDestination(ObjectStore):
    kind: Literal["folder"] = "folder"
    path: Folder
    create: bool = False
    objects: tuple[DicomObject | Literal["json"], ...] = Field(default=(*DICOM_OBJECTS, "json"), min_length=1)


class Webhook(HttpPeer, Recipient):
    kind: Literal["webhook"] = "webhook"
    events: tuple[Notice, ...] = Field(default=NOTICES, min_length=1)


class ReportingSystem(Recipient):
    """A destination that takes messages about a result, and none of its files."""

    objects: ClassVar[tuple[str, ...]] = (REPORT,)


class Hl7Destination(SocketPeer, ReportingSystem):
    kind: Literal["hl7"] = "hl7"
    sending_application: Hl7Name = "pleura"
    sending_facility: Hl7Name = ""
    receiving_application: Hl7Name = ""
    receiving_facility: Hl7Name = ""
    processing_id: Literal["P", "T", "D"] = "P"
    character_set: Literal[
        "UNICODE UTF-8", "ASCII", "8859/1", "8859/2", "8859/3", "8859/4", "8859/5",
        "8859/6", "8859/7", "8859/8", "8859/9", "8859/15",
    ] = "UNICODE UTF-8"  # fmt: skip
    issuer: str = ""
    """The Issuer of Patient ID that is assumed for a study that names none."""


class OAuthClient(Section):
    token_url: HttpUrl
    client_id: str = Field(min_length=1)
    client_secret: SecretStr
    scope: str | None = None
    tls: ClientTls | None = None

    @model_validator(mode="after")
    def _check_consistency(self) -> "OAuthClient":
        if self.tls and self.token_url.scheme != "https":
            raise ValueError("tls is set, so token_url must start with https://")
        return self


class FhirDestination(HttpPeer, ReportingSystem):
    kind: Literal["fhir"] = "fhir"
    oauth: OAuthClient | None = None
    issuer: str = ""
    """The site's own Issuer of Patient ID, which is assumed for a study that names none."""
    patient_id_system: str | None = Field(default=None, pattern=r"^\w+:\S+$")
    """The URI under which the server knows the patient IDs of `issuer`."""

    @model_validator(mode="after")
    def _check_one_sign_in(self) -> "FhirDestination":
        if self.oauth and (self.token or self.username):
            raise ValueError("give only one of oauth, token and username")
        return self


class DicomwebArchive(HttpPeer):
    kind: Literal["dicomweb"] = "dicomweb"


class DicomArchive(DicomPeer):
    kind: Literal["dicom"] = "dicom"


Destination = Annotated[
    OrthancDestination
    | DicomwebDestination
    | DicomDestination
    | FolderDestination
    | Webhook
    | Hl7Destination
    | FhirDestination,
    Field(discriminator="kind"),
]
Archive = Annotated[DicomwebArchive | DicomArchive, Field(discriminator="kind")]
