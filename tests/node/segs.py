"""SEGs as other programs write them, made by highdicom."""

import highdicom as hd
import numpy as np
from pydicom.sr.codedict import codes
from pydicom.uid import generate_uid


def drawn_seg(images, masks, kind="BINARY", algorithm="MANUAL", creator="Roe^Jane", **options):
    """`masks` are by segment name, in the order of `images`. highdicom sorts the frames and omits the empty ones."""
    program = hd.AlgorithmIdentificationSequence("OtherNet", codes.DCM.ArtificialIntelligence, "1")
    descriptions = [
        hd.seg.SegmentDescription(number, name, codes.SCT.Tissue, codes.SCT.Tissue, algorithm, program)
        for number, name in enumerate(masks, 1)
    ]
    pixels = np.stack(list(masks.values()), -1)
    return hd.seg.Segmentation(
        images,
        np.where(pixels, 0.8, 0.0) + 0.1 * ~pixels if kind == "FRACTIONAL" else pixels.astype(np.uint8),
        kind,
        descriptions,
        **{"series_instance_uid": generate_uid(), "sop_instance_uid": generate_uid()} | options,
        series_number=300,
        instance_number=1,
        manufacturer="Another vendor",
        manufacturer_model_name="Viewer",
        software_versions="1",
        device_serial_number="1",
        content_creator_name=creator,
    )
