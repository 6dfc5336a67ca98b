"""One row of small views of a result, by which a reader can check it at a glance among hundreds."""

from PIL import Image

from pleura.nets.labels import LabelMap
from pleura.nets.volume import Volume
from pleura.node.findings import Findings, Side
from pleura.node.results.key_slices import Overview, close_ups
from pleura.node.results.orientation import AXIAL, CORONAL
from pleura.node.results.page import Canvas
from pleura.node.results.painting import ring_doubt
from pleura.node.results.views import View

CORONAL_SIZE, AXIAL_SIZE, AXIAL_COUNT = (240, 204), (264, 204), 4


def draw_preview_row(volume: Volume, labels: LabelMap, findings: Findings) -> Image.Image:
    """Draw a coronal view, and axial ones from head to feet. The key level of each finding and doubt is among them."""
    overview = Overview.choose(findings, 2 * AXIAL_COUNT + 1)
    of_sides = [each for side in Side for each in close_ups(findings, side)]
    of_findings = [each for each in of_sides if each.is_doubt or each.finding_mm is not None]
    keys = sorted(of_findings, key=lambda each: not each.is_doubt)[:AXIAL_COUNT]
    spread_mm = list(overview.strip_mm[1::2])
    for key in keys:
        del spread_mm[min(range(len(spread_mm)), key=lambda index: abs(spread_mm[index][2] - key.through_mm[2]))]
    levels = [*((key.through_mm, key.is_doubt) for key in keys), *((through_mm, False) for through_mm in spread_mm)]

    row = Canvas(Image.new("RGB", (CORONAL_SIZE[0] + AXIAL_COUNT * AXIAL_SIZE[0], AXIAL_SIZE[1])))
    coronal = View.around(overview.corners_mm, CORONAL, overview.coronal_mm, CORONAL_SIZE)
    row.image.paste(coronal.render(volume, labels, findings.reported_labels))
    for index, (through_mm, is_doubt) in enumerate(sorted(levels, key=lambda level: -level[0][2])):
        view = View.around(overview.corners_mm, AXIAL, through_mm, AXIAL_SIZE)
        picture = view.render(volume, labels, findings.reported_labels)
        if is_doubt:
            ring_doubt(picture, *view.pixel_of(through_mm), view.pixel_mm)
        row.image.paste(picture, (CORONAL_SIZE[0] + index * AXIAL_SIZE[0], 0))
    row.mark(14, 14, "R", 15)
    return row.image
