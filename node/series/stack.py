"""What reading a series ends in."""

from dataclasses import dataclass

from pydicom import Dataset

from pleura.nets.volume import Volume


@dataclass(frozen=True)
class Frame:
    """Where one slice came from."""

    sop_class_uid: str
    sop_instance_uid: str
    number: int | None
    """From 1 within a multi-frame image; None for a single-frame image."""


@dataclass(frozen=True, eq=False)
class Stack:
    """One volume, assembled from the images of one series."""

    volume: Volume
    frames: tuple[Frame, ...]
    """The source of each slice of `volume`, in its order."""
    header: Dataset
    """The first slice's, for patient, study and series: as its file has it, faults included, without pixel data."""
    study_uid: str
    series_uid: str
    notes: tuple[str, ...] = ()
    """Sentences that the results must carry as warnings, such as lossy compression."""
    unreferable: str | None = None
    """Why no valid DICOM object can refer to these images, if none can: their UIDs are broken."""

    @property
    def warnings(self) -> tuple[str, ...]:
        """What every result of these images must say."""
        return (*self.notes, self.unreferable) if self.unreferable else self.notes
