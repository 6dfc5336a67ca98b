import json

from typer.testing import CliRunner

from pleura.cli import app
from pleura.node.health import heartbeats
from pleura.node.storage.tables import Worker
from tests.emulated_gpu import emulated_gpu
from tests.node.damage import zero_table
from tests.node.delivery.receivers import MllpServer
from tests.node.harness import SteppedNode, chest
from tests.node.reviewing import withdraw
from tests.programs import free_port


def doctor(folder, *arguments, **environment):
    result = CliRunner().invoke(app, ["doctor", "--data-dir", str(folder), *arguments], env=environment)
    return result.exit_code, {line[5:].split(":")[0]: line for line in result.stdout.splitlines()}


def test_a_fresh_installation_is_in_order_and_is_left_untouched(tmp_path):
    status, lines = doctor(tmp_path / "data", PLEURA_SPOOL__MIN_FREE_GB="0")
    assert (status, list(lines)) == (0, ["device", "weights", "disk", "database", "destination default folder"])
    assert list(tmp_path.iterdir()) == []


def test_each_fault_comes_with_its_remedy_and_without_the_password(tmp_path, models_dir):
    models_dir.mkdir()
    (models_dir / "lung.promoted").write_text("gone")
    status, lines = doctor(
        tmp_path,
        *["--orthanc", f"http://me:sesame@127.0.0.1:{free_port()}"],
        PLEURA_WORKERS__DEVICE="cuda:99",
        PLEURA_SPOOL__MIN_FREE_GB="1e9",
        PLEURA_DATABASE_URL=f"postgresql://me:sesame@127.0.0.1:{free_port()}/pleura",
    )
    assert (status, len(lines)) == (1, 5)
    assert all(line.startswith("FAIL") and ";" in line and "sesame" not in line for line in lines.values())


def test_a_lack_of_workers_is_a_fault_once_jobs_wait_or_one_has_died(tmp_path, monkeypatch):
    for check in ("_device", "_weights"):
        monkeypatch.setattr(f"pleura.node.doctor.{check}", lambda _: "not run")
    node = SteppedNode(tmp_path)

    def workers():
        status, lines = doctor(tmp_path, PLEURA_SPOOL__MIN_FREE_GB="0")
        return status, lines["workers"].partition(": ")[2]

    assert workers() == (0, "0 ready")
    node.send(chest()[:2])
    assert workers() == (1, "Jobs are waiting, and no worker is ready; start `pleura serve` or `pleura worker`.")
    for name in ("one", "two"):
        heartbeats.beat(node.database, name, pid=1, host="ct", device="cpu", models={}, embedded=False)
    assert workers() == (0, "2 ready")
    heartbeats.end(node.database, Worker.name == "two", "it was killed")
    assert workers() == (1, "The worker on ct (cpu) is down: it was killed.")


def test_a_withdrawal_that_a_destination_refused_is_a_fault(tmp_path, monkeypatch):
    for check in ("_device", "_weights"):
        monkeypatch.setattr(f"pleura.node.doctor.{check}", lambda _: "not run")
    with MllpServer() as ris:
        node, ris.answers = SteppedNode(tmp_path, destinations={"ris": ris.settings}), ["AA", "AE"]
        environment = {"PLEURA_SPOOL__MIN_FREE_GB": "0", "PLEURA_DESTINATIONS": json.dumps({"ris": ris.settings})}
        node.run(chest())
        assert doctor(tmp_path, **environment)[0] == 0
        withdraw(node, 1)
        node.deliver()
    line = doctor(tmp_path, **environment)[1]["withdrawals"]
    assert line.startswith("FAIL withdrawals: Destination ris may still show the withdrawn result of job 1.")


def test_an_old_driver_and_a_damaged_database_are_found(tmp_path, monkeypatch):
    monkeypatch.setattr("pleura.node.doctor._weights", lambda _: "not run")
    node = SteppedNode(tmp_path)
    node.database.close()
    zero_table(node.database.file, "instances")
    with emulated_gpu(tmp_path, driver=535, available=False, error=RuntimeError()):
        status, lines = doctor(tmp_path, PLEURA_SPOOL__MIN_FREE_GB="0")
    assert (status, [name for name, line in lines.items() if line.startswith("FAIL")]) == (1, ["device", "database"])
    assert "driver 535 is too old" in lines["device"]
    assert "is damaged" in lines["database"]
