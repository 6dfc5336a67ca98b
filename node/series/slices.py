"""Records of what is needed from each header to assemble and decode a volume. They are small, unlike a header."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from pleura.node.refusal import Refusal
from pleura.node.series import limits
from pleura.node.series.attributes import Attributes
from pleura.node.series.dicom_file import PixelData
from pleura.node.series.eligibility import is_child
from pleura.node.series.encodings import LOSSY_TRANSFER_SYNTAXES, TRANSFER_SYNTAXES
from pleura.node.series.identity import SeriesIdentity
from pleura.node.series.stack import Frame
from pleura.node.series.technique import Technique

PASS_COUNTERS = (
    "StackID",
    "TemporalPositionIndex",
    "TemporalPositionIdentifier",
    "NominalPercentageOfCardiacPhase",
    "NominalPercentageOfRespiratoryPhase",
    "AcquisitionNumber",
    "FrameAcquisitionNumber",
)
"""Attributes whose purpose is to tell phases and passes apart."""
PASS_ATTRIBUTES = (
    *PASS_COUNTERS,
    "IssuerOfPatientID",
    "PatientBirthDate",
    "PatientSex",
    "SeriesNumber",
    "FrameOfReferenceUID",
    "ImageType",
    "FrameType",
    "ConvolutionKernel",
    "KVP",
    "LossyImageCompression",
)
"""The attributes that can tell two volumes apart when they share a Series Instance UID."""


class DamagedImage(Refusal):
    """A file that should have held a slice is damaged, so its whole series is refused."""


@dataclass(frozen=True, eq=False, slots=True)
class Image:
    """One DICOM file, which holds one slice or, if it is a multi-frame image, several."""

    series: SeriesIdentity
    sop_class_uid: str
    sop_instance_uid: str
    frame_of_reference_uid: str
    pixels: PixelData
    frames: int
    multi_frame: bool
    bits_allocated: int
    bits_stored: int
    high_bit: int
    signed: bool
    padding: tuple[int, int] | None
    """The lowest and highest stored value that mean "outside the scan"."""
    lossy: bool
    derived: bool
    child: bool
    body_part: str

    @classmethod
    def of(cls, image: Attributes, series: SeriesIdentity, pixels: PixelData | None, multi_frame: bool) -> Self:
        if pixels is None:
            raise DamagedImage("A file is truncated or damaged before its pixel data; send the series again.")
        if pixels.transfer_syntax not in TRANSFER_SYNTAXES:
            raise Refusal(
                f"Its transfer syntax ({ascii(pixels.transfer_syntax.name[:64])[1:-1]}) is not one that pleura "
                "decodes; send it uncompressed."
            )
        allocated = image.integer("BitsAllocated") or 16
        if allocated not in (8, 16, 32):
            raise Refusal(f"It has {allocated} bits allocated for a pixel, not 8, 16 or 32; export it again.")
        frames = int(image.number("NumberOfFrames", 1)) or 1
        needed_bytes = frames * (image.integer("Rows") or 0) * (image.integer("Columns") or 0) * allocated // 8
        most_bytes = min(needed_bytes + limits.MAX_DEFLATED_HEADER_BYTES, limits.MAX_DEFLATED_BYTES)
        if pixels.deflated_from is not None and (pixels.length or 0) > most_bytes:
            raise DamagedImage(limits.INFLATES_TOO_FAR)
        stored = min(image.integer("BitsStored") or allocated, allocated)
        high_bit = image.integer("HighBit") or 0
        signed = image.integer("PixelRepresentation") == 1
        return cls(
            series,
            image.text("SOPClassUID"),
            image.text("SOPInstanceUID"),
            image.text("FrameOfReferenceUID"),
            pixels,
            frames=frames,
            multi_frame=multi_frame,
            bits_allocated=allocated,
            bits_stored=stored,
            high_bit=high_bit if stored <= high_bit < allocated else stored - 1,
            signed=signed,
            padding=_padding(image, signed),
            lossy=image.text("LossyImageCompression") == "01" or pixels.transfer_syntax in LOSSY_TRANSFER_SYNTAXES,
            derived=image.text("ImageType").upper().startswith("DERIVED"),
            child=is_child(image),
            body_part=image.text("BodyPartExamined").upper(),
        )


@dataclass(frozen=True, slots=True)
class Plane:
    """The matrix, pixel spacing and orientation, which all slices of one volume share."""

    rows: int
    columns: int
    spacing_mm: tuple[float, ...]
    orientation: tuple[float, ...]

    def matches(self, other: Self) -> bool:
        """Whether the two planes are equal apart from rounding."""
        return self == other or (
            (self.rows, self.columns) == (other.rows, other.columns)
            and np.allclose(self.spacing_mm, other.spacing_mm, rtol=1e-3, atol=0)
            and np.allclose(self.orientation, other.orientation, rtol=0, atol=1.5e-3)
        )


@dataclass(frozen=True, eq=False, slots=True)
class Slice:
    """One frame of one file."""

    image: Image
    index: int
    plane: Plane
    origin_mm: tuple[float, ...]
    slope: float
    intercept: float
    has_intercept: bool
    kernel: str
    technique: Technique
    pass_values: tuple[bytes, ...]
    """The values of `PASS_ATTRIBUTES`."""
    time: str
    number: int

    @property
    def source(self) -> Frame:
        frame_number = self.index + 1 if self.image.multi_frame else None
        return Frame(self.image.sop_class_uid, self.image.sop_instance_uid, frame_number, self.number)

    @classmethod
    def of(cls, frame: Attributes, image: Image, index: int) -> Self:
        technique = Technique.of(frame, image.series.description)
        plane = Plane(
            frame.integer("Rows") or 0,
            frame.integer("Columns") or 0,
            _required(frame, "PixelSpacing", 2),
            _required(frame, "ImageOrientationPatient", 6),
        )
        if min(plane.rows, plane.columns, *plane.spacing_mm) <= 0:
            raise Refusal("Its Rows, Columns or PixelSpacing is missing or not above zero; export it again.")
        return cls(
            image,
            index,
            plane,
            _required(frame, "ImagePositionPatient", 3),
            slope=frame.number("RescaleSlope", 1) or 1,
            intercept=frame.number("RescaleIntercept", 0),
            has_intercept=bool(frame.numbers("RescaleIntercept")),
            kernel=frame.text("ConvolutionKernel").upper(),
            technique=technique,
            pass_values=tuple(frame.raw(keyword).strip(b" ") for keyword in PASS_ATTRIBUTES),
            time=frame.text("AcquisitionTime").replace(":", ""),
            number=int(frame.number("InstanceNumber", 0)),
        )


def _required(frame: Attributes, keyword: str, count: int) -> tuple[float, ...]:
    if len(values := frame.numbers(keyword)) != count:
        raise Refusal(
            f"Its {keyword} is missing or malformed, so it can't be placed in the patient; "
            "export it again with that attribute."
        )
    return values


def _padding(image: Attributes, signed: bool) -> tuple[int, int] | None:
    """Return the range of padding values. It is signed if the pixels are, since writers mix up its VR (US or SS)."""
    if (value := image.integer("PixelPaddingValue")) is None:
        return None
    limit = image.integer("PixelPaddingRangeLimit")
    ends = [end - 2**16 if signed and end >= 2**15 else end for end in (value, value if limit is None else limit)]
    return min(ends), max(ends)
