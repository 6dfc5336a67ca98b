import random

import pytest

from pleura.node.search import queries
from tests.node.harness import SteppedNode, chest

FOUND_BY = {
    "O'Brien^Pat": ["obrien", "O\u2019Brien", "o\u02bcbrien", "O\u00b4Brien", "o brien", "Mr O'Brien"],
    "D\u2019Arcy^Liz": ["d'arcy", "darcy"],
    "Sørensen^Åse": ["sorensen", "Soerensen Aase", "SØRENSEN"],
    "Wałęsa^Lech": ["walesa"],
    "Nguyễn^Đức": ["duc", "nguyen đức"],
    "Y\u0131lmaz^İpek": ["yilmaz", "YILMAZ IPEK"],
    "Doe^John": ["Doe, J.", "John Q. Doe", "John Q Doe", "J.Doe", "Doe - John"],
    "Doe^Carl": ["Doe, C.", "Mr C. Doe"],
    "García López^Ana": ["garcia-lopez", "garcialopez"],
    "Ortega^Ruiz^Eva": ["ortega-ruiz"],
    "Smith-Jones^Amy": ["smithjones", "smith jones"],
    "van der Berg^Jan": ["vanderberg"],
    "Müller^Uwe": ["mueller", "muller", "Mu\u0308ller", "Prof. Dr.Müller"],
    "SCHROEDER^UTE": ["Schröder"],
    "Smith^Anna": ["smith anna", "Dr Smith Anna"],
    "Berg^Hanna": ["hanna"],
    "Иванов^Андрей": ["иванов", "АНДРЕЙ", "ivanov"],
    "Ivanenko^Olga": ["ivanenko"],
    "Yamada^Tarou=山田^太郎=やまだ^たろう": ["山田", "山田太郎", "やまだ", "yamada"],
    "李^明": ["李", "李明"],
    "黎^伟": ["黎"],
    "김^민수": ["김", "김민수"],
    "مُحَمَّد^علي": ["محمد"],
}
OTHERS = [
    ({"AccessionNumber": "CT-24-0005"}, ["ct240005", "CT 24 0005", "ct-24-0005", "ct.24.0005"]),
    ({"AccessionNumber": "MR250017"}, ["MR-25-0017", "MR chest"]),
    ({"PatientID": "0010.2231"}, ["00102231", "0010.2231"]),
    ({"SeriesDescription": "Thorax 1.0 B30f"}, ["1.0", "thorax b30f"]),
]
CASES = [*(({"PatientName": name}, searches) for name, searches in FOUND_BY.items()), *OTHERS]


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    node, image = SteppedNode(tmp_path_factory.mktemp("node")), chest()[0]
    usual = {"PatientName": "Roe", "PatientID": "P", "AccessionNumber": "A", "SeriesDescription": "Chest"}
    for number, (attributes, _) in enumerate(CASES):
        image.update(usual | attributes | {"StudyInstanceUID": f"2.25.{number}", "SpecificCharacterSet": "ISO_IR 192"})
        node.send([image])
    return node


def found(node, search):
    with node.database.read() as session:
        return [job.id for job in queries.find_jobs(session, search)]


def test_each_way_of_typing_finds_its_study_and_no_other(node):
    expected = {search: [number] for number, (_, searches) in enumerate(CASES, 1) for search in searches}
    assert {search: found(node, search) for search in expected} == expected


def test_any_piece_of_a_name_as_it_is_stored_finds_it(node):
    generator = random.Random(0)
    for number, name in enumerate(FOUND_BY, 1):
        for _ in range(5):
            start = generator.randrange(len(name))
            piece = name[start : generator.randint(start + 1, len(name))]
            assert number in found(node, piece) or not any(map(str.isalpha, piece)), piece


def test_a_number_finds_that_job_and_also_the_ids_that_have_it_unless_it_is_called_a_job(node):
    with_17 = len(FOUND_BY) + 2
    searches = {"17": [with_17, 17], "017": [with_17], "#17": [17], " Job 17 ": [17], "job 999": []}
    assert {search: found(node, search) for search in searches} == searches
