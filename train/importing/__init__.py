"""From labelled scans, in the forms that people have them, to a data set."""

from pleura.train.importing.drawing import Refused
from pleura.train.importing.folder import find_in_folder
from pleura.train.importing.importer import Imported, import_cases
from pleura.train.importing.manifest import Facts, Manifest
from pleura.train.importing.names import Legend

__all__ = ["Facts", "Imported", "Legend", "Manifest", "Refused", "find_in_folder", "import_cases"]
