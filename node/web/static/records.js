// The dialogs on a job's page that withdraw its result, and that erase its study or its patient.

import { element } from "./element.js";
import { refresh } from "./live.js";
import { ask } from "./node.js";

const [withdrawal, erasure] = ["withdraw", "erase"].map((name) => document.querySelector(`#${name}-dialog form`));
const extent = document.getElementById("extent");

/** Runs `work` with the form's button disabled, and shows its error in the form. */
async function attempt(form, work) {
  const [button, alert] = [form.querySelector("button"), form.querySelector("[role=alert]")];
  [button.disabled, alert.hidden] = [true, true];
  try {
    await work();
  } catch (error) {
    Object.assign(alert, { textContent: error.message, hidden: false });
  } finally {
    button.disabled = false;
  }
}

function onSubmit(form, then) {
  form.addEventListener("submit", (event) => {
    if (event.submitter?.formMethod === "dialog") return;
    event.preventDefault();
    attempt(form, async () => {
      await ask(form.getAttribute("action"), { method: "POST", body: new URLSearchParams(new FormData(form)) });
      form.closest("dialog").close();
      then();
    });
  });
}

function listed(heading, studies) {
  const line = (study) => {
    const date = study.study_date.replace(/^(\d{4})(\d\d)(\d\d)$/, "$1-$2-$3");
    const facts = [study.patient_name.replaceAll("^", " "), study.patient_id, date, study.accession, `job ${study.jobs.join(", ")}`];
    return element("li", facts.filter(Boolean).join(" · "));
  };
  return studies.length ? [element("p", heading), element("ul", ...studies.map(line))] : [];
}

async function showExtent() {
  const scope = erasure.scope.value;
  extent.replaceChildren();
  await attempt(erasure, async () => {
    const found = await (await ask(`${erasure.dataset.preview}?scope=${scope}`)).json();
    if (scope !== erasure.scope.value) return;
    extent.replaceChildren(
      ...listed("This erases:", found.studies),
      ...listed("These stay, since they may be another person's:", found.spared),
      ...listed("These stay, and their published reports may quote what is erased:", found.quoting),
      ...(found.pending_deliveries ? [element("p", `Deliveries that will never be sent: ${found.pending_deliveries}.`)] : []),
      ...found.data_sets.map((folder) => element("p", `A copy stays in the data set ${folder}, until you delete it there.`)),
    );
  });
}

addEventListener("click", ({ target }) => {
  const form = { withdraw: withdrawal, erase: erasure }[target.closest("button")?.id];
  form?.reset();
  form?.closest("dialog").showModal();
  if (form === erasure) showExtent();
});
erasure.addEventListener("change", ({ target }) => target.name === "scope" && showExtent());
onSubmit(withdrawal, refresh);
onSubmit(erasure, () => location.replace("/"));
