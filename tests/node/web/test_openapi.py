"""The OpenAPI document and /docs describe what the node really answers."""

import json
import re

import pytest
from fastapi.openapi.models import OpenAPI
from jsonschema import Draft202012Validator

from tests.node.harness import chest
from tests.node.web.served import served


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    """Job 2 has a large effusion, and is compared with job 1."""
    with served(tmp_path_factory.mktemp("node")) as node:
        node.run(chest(StudyDate="20240101", PatientID="P1", PatientName="Doe^Jane"))
        node.run(chest(130.0, StudyDate="20240301", PatientID="P1", PatientName="Doe^Jane"))
        yield node


@pytest.fixture(scope="module")
def document(node):
    return node.get("/openapi.json").json()


def test_a_real_result_has_exactly_the_fields_and_types_that_are_described(node, document):
    job, schemas = node.get("/api/jobs/2").json(), document["components"]["schemas"]
    assert set(job["result"]) == set(schemas["Result"]["properties"])
    assert set(job["result"]["left"]) == set(schemas["Result.SideFindings"]["properties"])
    assert "90% range" in schemas["Result.SideFindings"]["properties"]["effusion_range_ml"]["description"]
    validator = Draft202012Validator(document | {"$ref": "#/components/schemas/JobDetails"})
    validator.validate(job)
    job["result"]["left"]["effusion_size"] = "huge"
    assert not validator.is_valid(job)


def test_the_document_is_well_formed_and_every_reference_leads_somewhere(node, document):
    OpenAPI.model_validate(document)
    assert set(re.findall(r'"#/components/schemas/([^"]+)"', json.dumps(document))) <= set(
        document["components"]["schemas"]
    )
    page = node.get("/docs").text
    assert set(re.findall(r'href="#([^"]+)"', page)) <= set(re.findall(r' id="([^"]+)"', page))
    assert all(f"<code>{path}</code>" in page for path in document["paths"])
    assert all(words in page for words in ("effusion_range_ml", "It needs the role", "The final states", "curl "))


def test_the_security_the_final_states_and_the_example_are_true(node, document):
    security = {path: document["paths"][path]["get"]["security"] for path in ("/api/jobs", "/metrics", "/healthz")}
    schemes = [{name: []} for name in document["components"]["securitySchemes"]]
    assert security == {"/api/jobs": schemes, "/metrics": [*schemes, {}], "/healthz": []}

    states = document["components"]["schemas"]["State"]
    assert {"done", "refused", "delivering", "waiting"} & set(states["x-final-states"]) == {"done", "refused"}

    (example,) = document["paths"]["/api/jobs"]["get"]["x-codeSamples"]
    path = re.search(f"'{node.url}(.*)'", example["source"])[1]
    assert [job["id"] for job in node.get(path).json()["jobs"]] == [2]
