"""From files to the stack to analyse, or to a refusal with its cause.

`find_files` lists them, `survey` sorts their headers into candidates, and `Candidate.load` decodes one.
"""

from pleura.node.series.candidate import Candidate
from pleura.node.series.dicom_file import read_header
from pleura.node.series.files import find_files
from pleura.node.series.identity import Series
from pleura.node.series.stack import Frame, Stack
from pleura.node.series.surveying import PassedOver, Survey, read_stack, survey
from pleura.node.series.volume_files import is_volume_file, read_grid_file, read_volume

__all__ = [
    "Candidate",
    "Frame",
    "PassedOver",
    "Series",
    "Stack",
    "Survey",
    "find_files",
    "is_volume_file",
    "read_grid_file",
    "read_header",
    "read_stack",
    "read_volume",
    "survey",
]
