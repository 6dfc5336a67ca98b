"""Small sources for results, and readers of what was written."""

import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest

from pleura.nets.volume import Grid, Volume
from pleura.node.findings import Findings, SideFindings, Size, Status
from pleura.node.findings.descriptions import SEGMENTS
from pleura.node.findings.geometry import find_regions
from pleura.node.results import write_results
from pleura.node.series.stack import Frame, Stack
from pleura.node.synthetic import ct_images

MODELS = {"lung": "lung-7", "effusion": "effusion-9", "anatomy": "anatomy-3"}
DRY = SideFindings(2000.0, Status.MEASURED, Status.NONE_DETECTED, 0.0, effusion_size=Size.NONE)
WET = SideFindings(1500.0, Status.MEASURED, Status.MEASURED, 412.0, None, 21.5, 9.2, 38.0, (9, 9, 9), Size.MODERATE)
GAS = replace(DRY, pneumothorax_ml=600.0, pneumothorax_status=Status.MEASURED)
UNSEEN = SideFindings(0.0, Status.MEASURED, Status.NOT_ASSESSED, effusion_reason="no aerated lung was found")
AXIAL = Grid.from_affine([[0, 0, 2, -20], [0, 3, 0, -30], [4, 0, 0, 5]], (9, 13, 17))


def speckle(grid=AXIAL, seed=0):
    """Random labels: no flip, shift or shuffle leaves them as they were."""
    labels = np.random.default_rng(seed).integers(0, max(SEGMENTS) + 1, grid.shape, np.uint8)
    return Volume(np.array([40, -1000, -800, 10, 10, -990, -990], np.int16)[labels], grid), labels


def stack_of(volume, images=None, **fields):
    images = images or list(ct_images(volume))
    frames = tuple(Frame(image.SOPClassUID, image.SOPInstanceUID, None, image.InstanceNumber) for image in images)
    return Stack(volume, frames, images[0], images[0].StudyInstanceUID, images[0].SeriesInstanceUID, **fields)


def written(folder, right=WET, left=WET, stack=None, ends_in_lungs=False, **options):
    volume, labels = speckle()
    options.setdefault("models", MODELS)
    findings = Findings(right, left, ends_in_lungs=ends_in_lungs, regions=find_regions(volume, labels))
    return write_results(stack or stack_of(volume), labels, findings, folder, **options)


def run(program, *arguments):
    if not shutil.which(program):
        pytest.skip(f"needs {program}, from Debian's dicom3tools or dcmtk")
    done = subprocess.run([program, *arguments], capture_output=True, text=True, errors="replace")
    return (done.stdout + done.stderr).splitlines()


def validator_errors(*paths):
    return {line for path in paths for line in run("dciodvfy", path) if "Error" in line or "Abort" in line}
