// Signs in with the secret in a link's fragment, and takes the secret out of the address bar.

const form = document.querySelector(".sign-in form");
sessionStorage.removeItem("list"); // The last search in jobs.js may be a patient's name.

function followLink() {
  if (!location.hash || location.hash === "#main") return;
  form.password.value = location.hash;
  history.replaceState(null, "", location.pathname + location.search);
  form.requestSubmit();
}

form.addEventListener("submit", () => (form.password.value = form.password.value.split("#").pop().trim()));
addEventListener("hashchange", followLink);
followLink();
