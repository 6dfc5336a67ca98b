"""Reads a 2D picture or a DICOM X-ray as the grey levels that a viewer would show, for training and for analysis."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import PIL.Image
from numpy.typing import NDArray
from PIL import ImageOps
from pydicom import Dataset, uid
from pydicom.pixels import apply_modality_lut, apply_voi_lut

from pleura.node.refusal import Refusal
from pleura.node.series.attributes import Attributes
from pleura.node.series.codecs import stored_values
from pleura.node.series.decoding import encoded_frames
from pleura.node.series.dicom_file import UNREADABLE, is_dicom, parse
from pleura.node.series.identity import SeriesIdentity, is_uid
from pleura.node.series.slices import Image

PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".gif")
RADIOGRAPHS = ("CR", "DX")
SOP_CLASSES = (
    uid.ComputedRadiographyImageStorage,
    uid.DigitalXRayImageStorageForPresentation,
    uid.SecondaryCaptureImageStorage,
)
LATERAL_VIEWS = ("LL", "RL", "LAT", "LATERAL")
MAX_SIDE = 8192
FOR_PICTURES = "the lung version was trained on 2D pictures; for CT, name a version for CT or none"


@dataclass(frozen=True, eq=False)
class Picture:
    pixels: NDArray[np.uint8]
    """Grey levels as (rows, columns)."""
    header: Dataset | None = None
    """The header of a DICOM file. This and `image` are None for any other picture."""
    image: Image | None = None

    @property
    def unreferable(self) -> str | None:
        """The reason why a SEG can't refer to this DICOM image, or None if its UIDs are valid or it is no DICOM."""
        if not (image := self.image):
            return None
        uids = image.series.study_uid, image.series.uid, image.sop_instance_uid
        if all(map(is_uid, uids)) and image.sop_class_uid in SOP_CLASSES:
            return None
        return "No valid SEG can refer to this image, since a UID is missing or invalid; anonymise it with valid UIDs."


def is_picture(path: Path) -> bool:
    return path.suffix.lower() in PICTURE_SUFFIXES


def is_radiograph(path: Path) -> bool:
    try:
        return is_dicom(path) and Attributes.of(parse(path)[0]).text("Modality").upper() in RADIOGRAPHS
    except (Refusal, OSError):
        return False


def read_picture(path: Path) -> Picture:
    """Read a picture file or a CR or DX image. Raises Refusal for anything else."""
    try:
        if is_picture(path):
            path.open("rb").close()  # `stored_picture` would take a file that is out of reach for a damaged one.
            return Picture(_eight_bit(stored_picture(path)))
        if not is_dicom(path):
            raise Refusal(f"It is neither a picture nor a DICOM X-ray, and {FOR_PICTURES}.")
        return _read_radiograph(path)
    except OSError as error:
        raise Refusal(f"The file can't be read: {error.strerror}.") from error


def stored_picture(path: Path, *, palette_indices: bool = False) -> NDArray:
    """Read a picture file in grey, with the bits that it has, and turned as its Exif orientation says."""
    try:
        with PIL.Image.open(path) as opened:
            if getattr(opened, "n_frames", 1) > 1:
                raise Refusal("It holds several pictures; save each as a file, or the volume as NIfTI.")
            _check_size(*opened.size)
            picture = ImageOps.exif_transpose(opened)
            kept = picture.mode.startswith(("I", "F")) or (palette_indices and picture.mode == "P")
            return np.asarray(picture if kept else picture.convert("L"))
    except (OSError, ValueError, SyntaxError, PIL.Image.DecompressionBombError) as error:
        raise Refusal("The picture is damaged, far too large, or of an unknown kind; save it again as PNG.") from error


def _read_radiograph(path: Path) -> Picture:
    header, pixel_data = parse(path)
    attributes = Attributes.of(header)
    _check_radiograph(attributes)
    series = SeriesIdentity.of(header, attributes, str(path.parent))
    image = Image.of(attributes, series, pixel_data, multi_frame=False)
    shape = attributes.integer("Rows") or 0, attributes.integer("Columns") or 0
    _check_size(*shape)
    try:
        ((_, data),) = encoded_frames(image, shape, [0])
        stored = stored_values(data, image, shape)
    except (ValueError, RuntimeError) as error:
        raise Refusal("Its pixel data is truncated or damaged; export it again.") from error
    pixels = _eight_bit(_values_of_interest(stored, header))
    # A DX image that is MONOCHROME1 also has the shape INVERSE, and both stand for the same one inversion.
    is_inverted = "MONOCHROME1" in attributes.text("PhotometricInterpretation").upper()
    is_inverted |= attributes.text("PresentationLUTShape").upper() == "INVERSE"
    return Picture(255 - pixels if is_inverted else pixels, header, image)


def _check_radiograph(image: Attributes) -> None:
    if not (modality := image.text("Modality").upper()):
        raise Refusal(UNREADABLE)
    if modality not in RADIOGRAPHS:
        raise Refusal(f"Its modality is {ascii(modality[:16])[1:-1]} and not CR or DX, and {FOR_PICTURES}.")
    if image.text("ViewPosition").upper() in LATERAL_VIEWS:
        raise Refusal("It is a lateral view; give the frontal one.")
    if image.text("PresentationIntentType").upper() == "FOR PROCESSING":
        raise Refusal("It holds the detector's raw values; give the image that is for presentation.")
    if image.number("NumberOfFrames", 1) > 1 or (image.integer("SamplesPerPixel") or 1) > 1:
        raise Refusal("It has several frames or is in colour; give one grey image.")


def _check_size(*sides: int) -> None:
    if not 0 < min(sides) <= max(sides) <= MAX_SIDE:
        raise Refusal(f"It has {sides[0]} × {sides[1]} pixels, and each side must have from 1 to {MAX_SIDE}.")


def _values_of_interest(stored: NDArray, header: Dataset) -> NDArray:
    """Apply the modality transform, and then the first VOI LUT, or else the first window."""
    try:
        is_blank = "RescaleSlope" in header and header["RescaleSlope"].is_empty and "ModalityLUTSequence" not in header
        values = stored if is_blank else apply_modality_lut(stored, header)
        return apply_voi_lut(np.rint(values).astype(np.int32) if header.get("VOILUTSequence") else values, header)
    except Exception as error:  # pydicom has no single exception for a malformed value.
        raise Refusal("Its rescaling, window or VOI LUT is malformed; export it again.") from error


def _eight_bit(values: NDArray) -> NDArray[np.uint8]:
    """Scale values of more than 8 bits from their own range to 0-255, since such pictures have no agreed range."""
    if values.dtype == np.uint8:
        return values
    if not np.isfinite(values).all():
        raise Refusal("Some of its values are not numbers; save it again as PNG.")
    return np.rint(np.interp(values, (values.min(), values.max()), (0, 255))).astype(np.uint8)
