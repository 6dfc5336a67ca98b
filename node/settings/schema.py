"""Every setting, with its default. docs/configuration.md says what each means."""

from pathlib import Path
from typing import Self

from platformdirs import user_data_path
from pydantic import Field, IPvAnyNetwork, SecretStr, model_validator

from pleura.node.settings.alerts import DEFAULT_RULES, AlertRules
from pleura.node.settings.base import AETitle, Folder, Name, Port, Seconds, Section
from pleura.node.settings.http import Http
from pleura.node.settings.peers import Archive, Destination, FolderDestination, ReportingSystem, Syslog, Webhook
from pleura.node.settings.server import Server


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


class SpoolSettings(Section):
    min_free_gb: float = Field(default=2, ge=0)
    max_object_mb: float = Field(default=2048, gt=0)
    keep_images_hours: float = Field(default=72, ge=0, le=876_000)
    keep_reviewed_gb: float = Field(default=20, ge=0, le=1e9)
    keep_findings_days: int | None = Field(default=None, ge=1, le=36_500)

    @property
    def keep_reviewed_bytes(self) -> int:
        return round(self.keep_reviewed_gb * 2**30)


class AnalysisSettings(Section):
    all_series: bool = False
    allow_children: bool = False
    lull_s: Seconds = 0.5
    quiet_s: Seconds = 3
    long_wait_s: Seconds = 60
    old_after_days: int = Field(default=2, ge=0, le=36_500)
    fetch_priors: bool = True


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
    alerts: AlertRules = DEFAULT_RULES
    workers: Workers = Workers()
    destinations: dict[Name, Destination] = Field(default_factory=dict)
    archives: dict[Name, Archive] = Field(default_factory=dict)
    syslog: Syslog | None = None

    @property
    def spool_dir(self) -> Path:
        return self.data_dir / "spool"

    @property
    def default_folder(self) -> Path:
        return self.data_dir / "results"

    @property
    def effective_destinations(self) -> dict[str, Destination]:
        """The configured destinations, plus a folder in the data directory if none of them receives result files."""
        if all(isinstance(each, Webhook | ReportingSystem) for each in self.destinations.values()):
            return {
                "default folder": FolderDestination(path=self.default_folder, create=True),
                **self.destinations,
            }
        return self.destinations
