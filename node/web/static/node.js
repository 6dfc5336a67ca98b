// Asking the node.

/** The headers of a request that the user did not ask for. Such a request keeps no session alive. */
export const IN_BACKGROUND = { "Pleura-Background": "1" };

// A refresh can be turned away while the browser is still signing out, and must then lead to the same page.
let isSigningOut = false;
addEventListener("submit", ({ target }) => (isSigningOut = target.matches("[action='/sign-out']")));

/** Gives the response, or throws an error whose message is for the user, and whose `status` is the node's if it answered. */
export async function ask(path, options = {}) {
  let response;
  try {
    response = await fetch(new URL(path, location.origin), options);
  } catch {
    throw new Error("The node can't be reached.");
  }
  if (response.ok) return response;
  // The session has ended, so the patients leave the screen.
  if (response.status === 401) {
    location.replace(`/sign-in?${new URLSearchParams(isSigningOut ? { signed_out: 1 } : { next: location.pathname })}`);
  }
  const { detail } = await response.json().catch(() => ({ detail: `The node answered ${response.status}.` }));
  throw Object.assign(new Error(detail.replaceAll("`", "")), { status: response.status });
}
