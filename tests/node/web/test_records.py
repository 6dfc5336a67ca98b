from playwright.sync_api import expect

from tests.node.harness import chest
from tests.node.web.served import PASSWORDS, USERS

MARKUP = "<img src=x onerror=alert(1)>"


def test_withdrawing_and_erasing_need_their_roles_and_a_confirmation(serve):
    node = serve(http={"users": USERS | {"reader": {"password": "a reader's password", "role": "reader"}}})
    node.run(chest(PatientID="P-1"))
    viewer, operator = ((role, PASSWORDS[role]) for role in ("viewer", "operator"))
    reader, confirmed = ("reader", "a reader's password"), {"scope": "study", "patient_id": "P-1"}
    for action, auth, form, status in [
        ("withdraw", viewer, {"reason": "Wrong"}, 403),
        ("withdraw", reader, {}, 422),
        ("withdraw", reader, {"reason": "Wrong"}, 200),
        ("withdraw", reader, {"reason": "Wrong"}, 409),
        ("erase", reader, confirmed, 403),
        ("erase", operator, {"scope": "study"}, 409),
        ("erase", operator, confirmed | {"scope": "all"}, 422),
    ]:
        assert node.post(f"/api/jobs/1/{action}", auth=auth, data=form).status_code == status
    assert node.get("/api/jobs/1/slices/0", auth=viewer).ok
    assert node.post("/api/jobs/1/erase", auth=operator, data=confirmed).json() == {"jobs": [1]}
    for path in ("", "/slices/0", "/results.zip"):
        assert node.get(f"/api/jobs/1{path}", auth=viewer).json() == {"detail": "Job 1 was erased."}


def test_a_result_is_withdrawn_and_its_patient_erased_on_the_page(serve, page):
    node = serve()
    node.run(chest(PatientID="P-1", AccessionNumber="A1"))
    node.send(chest(PatientID="P-1", AccessionNumber=MARKUP[:16])[:1])
    page.goto(f"{node.url}/jobs/1")
    expect(page.locator("#copy-impression")).to_be_visible()
    page.locator("#withdraw").click()
    page.keyboard.type(f"{MARKUP}\n")
    expect(page.locator("#notices")).to_contain_text(MARKUP)
    expect(page.locator("#withdraw, #copy-impression")).to_have_count(0)

    page.locator("#erase").click()
    dialog = page.locator("#erase-dialog")
    expect(dialog.locator("li")).to_have_count(1)
    dialog.get_by_label("Every study of this patient").check()
    expect(dialog.locator("li")).to_contain_text(["A1", MARKUP[:16]])
    dialog.get_by_label("type the patient's ID").fill("P-2")
    page.keyboard.press("Enter")
    expect(dialog.get_by_role("alert")).to_contain_text("nothing was erased")
    dialog.get_by_label("type the patient's ID").fill("P-1")
    page.keyboard.press("Enter")
    page.wait_for_url(f"{node.url}/")
    assert node.jobs() == []
