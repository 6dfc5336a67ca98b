import subprocess

from pleura.node.synthetic import write_series
from tests.node.series.scans import scan
from tests.programs import program


def test_the_images_are_valid_ct(tmp_path):
    path = write_series(scan(), tmp_path)[0]
    report = subprocess.run([program("dciodvfy"), path], capture_output=True, text=True).stderr
    assert "CTImage" in report
    assert "Error" not in report
