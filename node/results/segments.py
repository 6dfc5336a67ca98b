"""How each label is named, coded and coloured, the same in all three objects."""

from dataclasses import dataclass

from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from pleura.nets.labels import Label, Structure


@dataclass(frozen=True)
class Segment:
    name: str
    structure: Structure
    laterality: Code
    rgb: tuple[int, int, int]

    @property
    def category(self) -> Code:
        lung = self.structure is Structure.LUNG
        return codes.SCT.AnatomicalStructure if lung else codes.SCT.MorphologicallyAbnormalStructure

    @property
    def type(self) -> Code:
        return codes.SCT.Lung if self.structure is Structure.LUNG else codes.SCT.PleuralEffusion

    @property
    def site(self) -> Code:
        return codes.SCT.Lung if self.structure is Structure.LUNG else codes.SCT.Pleura


SEGMENTS = {
    Label.RIGHT_LUNG: Segment("Right lung", Structure.LUNG, codes.SCT.Right, (86, 170, 240)),
    Label.LEFT_LUNG: Segment("Left lung", Structure.LUNG, codes.SCT.Left, (60, 200, 170)),
    Label.RIGHT_EFFUSION: Segment("Right pleural effusion", Structure.EFFUSION, codes.SCT.Right, (255, 145, 60)),
    Label.LEFT_EFFUSION: Segment("Left pleural effusion", Structure.EFFUSION, codes.SCT.Left, (245, 115, 190)),
}
