"""What the API, the page and the CSV say of old studies, whose published reports are never replaced."""

import csv

import pytest

from pleura.node.jobs import actions
from pleura.node.jobs.withdrawal import withdraw
from pleura.node.search import course, queries
from pleura.node.search.patients import Patient
from pleura.node.search.queries import EVERY_JOB, Filters
from tests.node.harness import PhantomLabels, SteppedNode, chest, small_phantom

SMALL, LARGE = 40.0, 130.0


@pytest.fixture
def node(tmp_path):
    return SteppedNode(tmp_path)


def exported(node, filters=EVERY_JOB):
    text = "".join(actions.export_csv(node.database, "", filters, "tester")).lstrip("\N{BYTE ORDER MARK}")
    return {int(row["job"]): row for row in csv.DictReader(text.splitlines())}


def test_a_study_between_two_others_changes_the_comparison_until_it_is_withdrawn(node):
    node.run(chest(LARGE, StudyDate="20240601", StudyTime="080000"))
    _, last = node.run(chest(LARGE, StudyDate="20240603", StudyTime="090000"))
    assert (last["result"]["left"]["effusion_change"], last["comparison_note"]) == ("no_measurable_change", None)

    _, last, drained = node.run(chest(SMALL, StudyDate="20240601", StudyTime="170000"))
    growth_ml = round(last["result"]["left"]["effusion_ml"] - drained["result"]["left"]["effusion_ml"], 1)
    assert drained["result"]["left"]["effusion_change_ml"] == -growth_ml
    assert (last["result"]["prior_job"], last["result"]["left"]["effusion_change_ml"]) == (3, growth_ml)
    assert "is out of date" in last["comparison_note"]
    row = exported(node)[2]
    assert (row["prior_study_date"], float(row["left_effusion_change_ml"])) == ("20240601", growth_ml)
    with node.database.read() as session:
        assert [each.job_id for each in course.history(session, actions.get_job(session, 2))] == [1, 3, 2]

    node.ask(lambda session, job, actor: withdraw(session, job, "Wrong patient", actor), 1)
    *_, drained = node.run()
    assert (drained["result"]["prior_job"], drained["result"]["left"]["effusion_change_ml"]) == (None, None)
    assert "2024-06-01 that has since been withdrawn" in drained["comparison_note"]
    assert (len(node.delivered()), list(exported(node))) == (3, [3, 2])


def test_the_change_follows_the_chart_after_the_prior_is_run_again(node):
    node.run(chest(LARGE, StudyDate="20240601"))
    node.run(chest(SMALL, StudyDate="20240603"))
    node.segmenter = PhantomLabels([(small_phantom(LARGE)[0], small_phantom(SMALL)[1])])
    node.ask(actions.run_again, 1)
    _, later, again = node.run()
    with node.database.read() as session:
        chart = [each.findings.left.effusion_ml for each in course.history(session, actions.get_job(session, 2))]
    assert (later["result"]["prior_job"], later["result"]["left"]["effusion_change_ml"]) == (again["id"], 0)
    assert chart == [later["result"]["left"]["prior_effusion_ml"], later["result"]["left"]["effusion_ml"]]


def test_a_study_without_a_sex_is_not_compared_once_a_man_and_a_woman_have_its_id(node):
    for day, sex in enumerate(["M", "", "F"], 1):
        jobs = node.run(chest(StudyDate=f"2024060{day}", PatientSex=sex))
    assert [job["result"]["prior_job"] for job in jobs] == [None, None, None]
    assert "Two people have this ID and name" in jobs[1]["comparison_note"]


@pytest.mark.parametrize(("man", "woman"), [(("", "M"), ("", "F")), (("19500101", ""), ("19720202", ""))])
def test_a_study_that_fits_two_people_joins_neither(man, woman):
    man, woman, unknown = (Patient.stated("17", "", "Kim^Lee", *each) for each in (man, woman, ("", "O")))
    assert unknown.same_person([man]) == {unknown, man}
    assert unknown.same_person([man, woman]) == set()
    assert man.same_person([unknown, woman]) == {man}


def test_an_ungraded_effusion_is_in_a_cohort_and_its_study_is_there_once(node):
    (job,) = node.run(chest(LARGE)[4:-8], quiet_s=61)
    assert (job["result"]["left"]["effusion_size"], job["result"]["left"]["effusion_status"]) == (None, "at_least")
    node.ask(actions.run_again, 1)
    node.run(quiet_s=61)
    with node.database.read() as session:
        assert [job.id for job in queries.find_jobs(session, filters=Filters(fluid="large"))] == [2]
        assert [job.id for job in queries.find_jobs(session)] == [2, 1]
    assert exported(node)[2]["left_effusion_counted_size"].endswith("large")
    assert [list(exported(node, Filters(replaced=each))) for each in (False, True)] == [[2], [2, 1]]
