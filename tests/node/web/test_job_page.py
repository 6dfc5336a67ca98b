"""What a job's page says, where no browser is needed to tell."""

from dataclasses import replace

from pleura.node.findings import Findings, wording
from pleura.node.findings.record import SideFindings, Status
from tests.node.delivery.receivers import MllpServer
from tests.node.delivery.reports import take_back
from tests.node.harness import chest, encoded
from tests.programs import free_port


def test_the_viewer_is_offered_only_for_a_result_whose_images_the_pacs_should_have(serve):
    node = serve(http={"viewer_url": "http://localhost:1/viewer?study={study_uid}"})
    images = chest()
    for image in images:
        assert node.post("/api/uploads", data=encoded(image)).ok
    node.run()
    node.run(chest(Modality="MR")[:1])
    assert node.states() == ["done", "refused"]
    assert not any("Open in viewer" in node.get(f"/jobs/{job_id}").text for job_id in (1, 2))
    node.run(images, quiet_s=60)
    assert "Open in viewer" in node.get("/jobs/1").text


def test_a_webhooks_delivery_is_called_a_notice(serve):
    node = serve(destinations={"chat": {"kind": "webhook", "url": f"http://127.0.0.1:{free_port()}/"}})
    node.run(chest(Modality="MR")[:1])
    assert "Completion notice pending" in node.get("/jobs/1").text


def test_the_job_and_health_name_a_destination_that_refuses_a_withdrawal_until_it_takes_it(serve):
    def warnings():
        node.deliver()
        job, health = (node.get(path).text for path in ("/jobs/1", "/health"))
        return ["may still be shown at ris" in job, "ris may still show the withdrawn result of job 1" in health]

    with MllpServer() as ris:
        node, ris.answers = serve(destinations={"ris": ris.settings}), ["AA", "AE"]
        node.run(chest())
        node.ask(take_back, 1)
        assert warnings() == [True, True]
        assert node.post("/api/jobs/1/retry").ok
        assert warnings() == [False, False]


def test_health_counts_the_held_results_of_a_silent_trial(serve, tmp_path):
    node = serve(destinations={"pacs": {"kind": "folder", "path": tmp_path, "wait_for_acceptance": True}})
    node.run(chest())
    assert "<b>1</b>Held for a reader" in node.get("/health").text


def test_the_share_of_a_lower_bound_is_a_lower_bound_too():
    whole = SideFindings(2000, Status.MEASURED, Status.MEASURED, 600, effusion_percent=43.2, effusion_hu=12)
    rows = wording.table(Findings(whole, replace(whole, effusion_status=Status.AT_LEAST)))
    cells = {row.name: row.cells for row in rows}
    assert (cells["Share of hemithorax"], cells["Mean attenuation"]) == (["43%", "at least 43%"], ["12 HU"] * 2)
