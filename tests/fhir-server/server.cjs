// A FHIR R4 server in memory. Each line of input is a request, and each line of output is its status and body.
// Medplum's validator checks types and invariants, and fhir-tool's checks codes against their value sets.
const core = require("@medplum/core");
const { readJson } = require("@medplum/definitions");
const { FhirRouter, MemoryRepository, makeSimpleRequest } = require("@medplum/fhir-router");
const { Fhir } = require("fhir-tool");

for (const name of ["types", "resources"]) core.indexStructureDefinitionBundle(readJson(`fhir/r4/profiles-${name}.json`));
core.indexSearchParameterBundle(readJson("fhir/r4/search-parameters.json"));
const [router, repository, fhir] = [new FhirRouter(), new MemoryRepository(), new Fhir()];

function faults(resource) {
  const found = fhir.validate(resource, { errorOnUnexpected: true }).messages.filter((each) => each.severity === "error");
  try {
    for (const each of [resource, ...(resource.entry ?? []).map((entry) => entry.resource)]) core.validateResource(each);
  } catch (error) {
    found.push(error.message);
  }
  return found;
}

async function answer({ method, path, body }) {
  const found = body ? faults(body) : [];
  if (found.length) return [400, core.badRequest(JSON.stringify(found))];
  const request = { ...makeSimpleRequest(method, path, body), config: { transactions: true } };
  const [outcome, resource] = await router.handleRequest(request, repository);
  return [core.getStatus(outcome), resource ?? outcome];
}

(async () => {
  for await (const line of require("node:readline").createInterface({ input: process.stdin })) {
    console.log(JSON.stringify(await answer(JSON.parse(line))));
  }
})();
