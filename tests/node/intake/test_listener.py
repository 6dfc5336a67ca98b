import socket
import stat
import subprocess

import pydicom
import pytest
from pynetdicom import build_context

from pleura.node.connections import Rejected, Unavailable, associate, echo
from pleura.node.intake.spool import Spool
from pleura.node.settings.peers import DicomPeer
from pleura.node.synthetic import save_images
from tests.node.bench import chest, listening, make_settings
from tests.programs import program, storescu, wait_for

CT = build_context(pydicom.uid.CTImageStorage, pydicom.uid.ExplicitVRLittleEndian)


@pytest.fixture
def listen(tmp_path, request):
    """Starts a listener, and returns it as a peer with its spool."""

    def start(**given):
        settings = make_settings(tmp_path / "data", **given)
        spool = Spool.prepare(settings)
        listener = listening(settings, spool)
        listener.__enter__()
        request.addfinalizer(lambda: listener.__exit__(None, None, None))
        return DicomPeer(host="127.0.0.1", port=settings.dicom.port, ae_title="PLEURA"), spool

    return start


def store(peer, images, calling="SCANNER"):
    with associate(peer, calling, [CT]) as association:
        return [association.send_c_store(image).Status for image in images]


def test_what_is_acknowledged_is_in_the_spool_unchanged_for_its_owner_only(listen, tmp_path):
    peer, spool = listen()
    images = chest()[:3]
    assert storescu(peer.port, save_images(images, tmp_path / "ct"), "-aet", "CT 1/a").returncode == 0
    arrivals = spool.arrivals()
    assert [pydicom.dcmread(arrival.path).PixelData for arrival in arrivals] == [image.PixelData for image in images]
    assert {arrival.sender for arrival in arrivals} == {"CT 1/a@127.0.0.1"}
    assert [stat.S_IMODE(path.stat().st_mode) for path in (spool.root, arrivals[0].path)] == [0o700, 0o600]
    assert subprocess.run([program("echoscu"), "127.0.0.1", str(peer.port)]).returncode == 0


def test_a_nearly_full_disk_answers_out_of_resources(listen):
    peer, spool = listen(spool={"min_free_gb": 1e9})
    assert (store(peer, chest()[:1]), spool.arrivals()) == ([0xA700], [])


@pytest.mark.parametrize("size_mb", [0.2, 3])
def test_an_object_over_the_limit_is_turned_away_and_the_next_is_taken(listen, size_mb):
    peer, spool = listen(spool={"max_object_mb": 0.1})
    large, small = chest()[:2]
    large.PixelData = bytes(int(size_mb * 1e6))
    assert (store(peer, [large, small]), len(spool.arrivals())) == ([0xC000, 0], 1)


@pytest.mark.filterwarnings("ignore:The value length")
def test_an_overlong_uid_is_taken(listen):
    peer, _ = listen()
    assert store(peer, chest(SOPInstanceUID="1." + "2" * 70)[:1]) == [0]


def test_ct_is_taken_only_in_an_encoding_that_can_be_decoded(listen):
    peer, _ = listen()
    video = build_context(pydicom.uid.CTImageStorage, pydicom.uid.MPEG2MPML)
    with pytest.raises(Rejected), associate(peer, "SCANNER", [video]):
        pass


def test_only_listed_senders_get_in(listen):
    senders = [{"address": "127.0.0.0/8", "ae_title": "SCANNER"}, {"address": "192.0.2.1"}]
    peer, _ = listen(dicom={"senders": senders})
    echo(peer, "SCANNER")
    with pytest.raises(Unavailable, match="rejected the association"):
        echo(peer, "STRANGER")


def test_the_right_title_from_the_wrong_address_does_not(listen):
    peer, _ = listen(dicom={"senders": [{"address": "192.0.2.0/24", "ae_title": "SCANNER"}]})
    with pytest.raises(Unavailable):
        echo(peer, "SCANNER")


def test_associations_are_limited_and_bare_connections_take_no_place(listen):
    peer, _ = listen(dicom={"max_associations": 1})
    with (
        socket.create_connection((peer.host, peer.port)),
        associate(peer, "FIRST", [CT]),
        pytest.raises(Unavailable, match="rejected the association"),
    ):
        echo(peer, "SECOND")


def test_an_idle_association_is_ended(listen):
    peer, _ = listen(dicom={"idle_timeout_s": 1})
    with associate(peer, "SCANNER", [CT]) as association:
        assert wait_for(lambda: association.is_aborted, timeout_s=30)
