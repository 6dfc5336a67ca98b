import subprocess
from io import BytesIO

import pytest
from pydicom import Dataset, dcmread, uid

from pleura.node.series.skimming import skim
from pleura.node.synthetic import save_images
from tests.node.series.scans import images
from tests.programs import program


def item(**attributes):
    dataset = Dataset()
    dataset.update(attributes)
    return dataset


def wordy_file(folder, *options):
    """With nested, empty and private sequences, and text that is not ASCII, as DCMTK writes it."""
    code = item(CodeValue="1", CodeMeaning="Größe", EquivalentCodeSequence=[item(CodeValue="2"), item()])
    image = images(PatientName="Müller^Jörg", ProcedureCodeSequence=[code, code], ReferencedStudySequence=[])[0]
    image.SmallestImagePixelValue, image.PixelPaddingValue = -5, None
    image["SmallestImagePixelValue"].VR = image["PixelPaddingValue"].VR = "SS"
    image.private_block(0x0019, "Maker", create=True).add_new(1, "OB", b"\xfe\xff\xdd\xe0" * 3)
    (path,) = save_images([image], folder)
    subprocess.run([program("dcmconv"), *options, path, folder / "converted"], check=True)
    return (folder / "converted").read_bytes()


def assert_as_pydicom_reads_it(content):
    found, expected = skim(content), dcmread(BytesIO(content))
    assert content[found.pixels_offset :].startswith(expected.PixelData)
    del expected.PixelData
    assert found.header == expected
    assert found.header.file_meta == expected.file_meta
    assert found.transfer_syntax == expected.file_meta.TransferSyntaxUID


@pytest.mark.parametrize("lengths", ["--length-explicit", "--length-undefined"])
@pytest.mark.parametrize("syntax", ["--write-xfer-little", "--write-xfer-implicit"])
def test_a_skimmed_header_is_what_pydicom_reads(syntax, lengths, tmp_path):
    assert_as_pydicom_reads_it(wordy_file(tmp_path, syntax, lengths))


def test_real_headers_are_skimmed_as_pydicom_reads_them(test_data):
    for name in ("lung1-024", "lungdx-a0001"):
        assert_as_pydicom_reads_it(min((test_data / "dicom" / name).iterdir()).read_bytes())


def test_a_header_that_is_cut_anywhere_is_left_to_pydicom(tmp_path):
    content = wordy_file(tmp_path, "--length-undefined")
    assert not any(skim(content[:length]) for length in range(skim(content).pixels_offset))


def test_a_file_that_is_not_in_the_syntax_that_it_states_is_left_to_pydicom(tmp_path):
    explicit, implicit = (wordy_file(tmp_path, f"--write-xfer-{name}") for name in ("little", "implicit"))
    heads = [content.index(b"\x08\x00\x05\x00") for content in (explicit, implicit)]
    assert skim(explicit[: heads[0]] + implicit[heads[1] :]) is None
    assert skim(implicit[: heads[1]] + explicit[heads[0] :]) is None
    assert skim(explicit).transfer_syntax == uid.ExplicitVRLittleEndian
