"""Writes the result of a 2D picture: labels.png, summary.png, result.json, and for a DICOM X-ray a SEG."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path

import highdicom as hd
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps
from pydicom import Dataset
from pydicom.config import disable_value_validation
from scipy.ndimage import binary_erosion

from pleura.node.findings.descriptions import LUNG
from pleura.node.findings.pictures import PictureFindings
from pleura.node.findings.wording import RESEARCH_ONLY
from pleura.node.results.identity import blank_identity, identity_of, stand_in, study_time_of
from pleura.node.results.page import COLUMNS, HALF, Band
from pleura.node.results.provenance import VERSION, Provenance, derived_uid
from pleura.node.results.seg import describe_finding
from pleura.node.results.summary import footer, heading, stacked, warning_box
from pleura.node.results.write import Results, save, save_png, series_number_of, write_document
from pleura.node.series import slices
from pleura.node.series.pictures import Picture

Mask = NDArray[np.bool_]
THUMBNAIL_SIZE = (300, 300)


def write_picture_results(
    picture: Picture, lungs: Mask, findings: PictureFindings, folder: Path, *, models: Mapping[str, str]
) -> Results:
    save_png(Image.fromarray(255 * lungs.astype(np.uint8)), folder / "labels.png")
    save_png(_draw_summary(picture.pixels, lungs, findings, models), folder / "summary.png")
    about: dict[str, object] = {"kind": "picture", **asdict(findings)}
    if picture.header is None or not (image := picture.image):
        return Results(write_document(about, folder, models))
    about |= {"series_uid": image.series.uid, "study_uid": image.series.study_uid, **study_time_of(picture.header)}
    if picture.unreferable:
        return Results(write_document(about, folder, models))
    key = derived_uid(VERSION, image.series.study_uid, image.series.uid, image.sop_instance_uid, dict(models))
    provenance = Provenance(key, models, series_number_of(picture.header), False, None)
    with disable_value_validation():  # The source's UIDs must be quoted as they are, leading zeros and all.
        seg = save("seg", _build_seg(image, lungs, provenance), identity_of(picture.header), folder / "seg.dcm")
    return Results(write_document(about | {"objects": {"seg": seg.as_json()}}, folder, models), (seg,))


def draw_thumbnail(pixels: NDArray[np.uint8], lungs: Mask) -> Image.Image:
    return ImageOps.pad(_outlined(_fitted(pixels, THUMBNAIL_SIZE), lungs), THUMBNAIL_SIZE)


def _build_seg(image: slices.Image, lungs: Mask, provenance: Provenance) -> Dataset:
    """An X-ray has no frame of reference, so the SEG's one frame refers to the image's own pixels."""
    source = stand_in(image.series.study_uid, image.series.uid, image.sop_class_uid, image.sop_instance_uid)
    source.update(blank_identity())
    source.Rows, source.Columns = lungs.shape
    if image.lossy:
        source.LossyImageCompression = "01"
    seg = hd.seg.Segmentation(
        [source],
        lungs[None],
        hd.seg.SegmentationTypeValues.BINARY,
        [describe_finding(LUNG, "Lungs", LUNG.colours[0], 1, provenance, provenance.uid("Lungs"))],
        content_label="PLEURA",
        content_description=RESEARCH_ONLY,
        **provenance.attributes("seg"),
    )
    seg["PixelData"].VR, seg.PatientOrientation = "OB", []
    return seg


def _draw_summary(
    pixels: NDArray[np.uint8], lungs: Mask, findings: PictureFindings, models: Mapping[str, str]
) -> Image.Image:
    """The picture stands beside its outline as the network got it, so that a wrong window or inversion shows."""
    plain = _fitted(pixels, (HALF, 3 * HALF // 2))
    views = Band(plain.height)
    for left, view in zip(COLUMNS, (plain, _outlined(plain, lungs)), strict=True):
        views.place(left + (HALF - plain.width) // 2, 0, view)
    return stacked(
        heading(f"Lungs: {findings.share}"),
        *([warning_box(findings.warnings)] if findings.warnings else []),
        views,
        footer(models, f"{findings.columns} x {findings.rows} pixels"),
    )


def _fitted(pixels: NDArray[np.uint8], size: tuple[int, int]) -> Image.Image:
    scale = min(size[0] / pixels.shape[1], size[1] / pixels.shape[0])
    rows, columns = (max(1, round(side * scale)) for side in pixels.shape)
    return Image.fromarray(pixels).resize((columns, rows)).convert("RGB")


def _outlined(picture: Image.Image, lungs: Mask) -> Image.Image:
    inside = np.asarray(Image.fromarray(255 * lungs.astype(np.uint8)).resize(picture.size)) > 127
    outlined = picture.copy()
    outlined.paste(LUNG.colours[0], mask=Image.fromarray(inside & ~binary_erosion(inside, iterations=2)))
    return outlined
