from pathlib import Path

from tests.programs import Orthanc, wait_for

ROUTER = Path(__file__).parents[2] / "orthanc/pleura_router.py"


def routing(folder, port, plugins=(), **rules):
    """An Orthanc whose plugin forwards to `port`."""
    section = {"Node": {"Port": port}, **rules}
    return Orthanc(
        folder, dicom=True, plugins=["libOrthancPython.so", *plugins], PythonScript=str(ROUTER), Pleura=section
    )


def logged(orthanc, text):
    return wait_for(lambda: text in (orthanc.folder / "orthanc.log").read_text())
