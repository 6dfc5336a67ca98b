"""A decoded volume together with the DICOM images that it came from, which the results refer to."""

from dataclasses import dataclass, field

from pydicom import Dataset

from pleura.nets.volume import Volume


@dataclass(frozen=True)
class Frame:
    """A reference to the DICOM image, and the frame in it, that one slice came from."""

    sop_class_uid: str
    sop_instance_uid: str
    number: int | None
    """The frame number in a multi-frame image, counted from 1. It is None for a single-frame image."""
    instance_number: int | None = field(default=None, compare=False)

    @property
    def shown_as(self) -> tuple[str, int] | None:
        """What a viewer calls the slice, such as ("image", 12). None means that it has no number."""
        if self.number:
            return "frame", self.number
        return ("image", self.instance_number) if self.instance_number else None


@dataclass(frozen=True, eq=False)
class Stack:
    """One volume, assembled from the images of one series."""

    volume: Volume
    frames: tuple[Frame, ...]
    """The source of each slice of `volume`, in its order."""
    header: Dataset
    """The first slice's header, for the patient, study and series attributes. Malformed values are not corrected."""
    study_uid: str
    series_uid: str
    notes: tuple[str, ...] = ()
    """Sentences that the results must carry as warnings, such as lossy compression."""
    unreferable: str | None = None
    """The reason why a SEG or SR can't refer to these images, or None if their UIDs are valid."""

    @property
    def warnings(self) -> tuple[str, ...]:
        """The warnings that every result from these images must carry."""
        return (*self.notes, self.unreferable) if self.unreferable else self.notes
