"""Adds to FastAPI's OpenAPI document what it can't see: the result's fields, the roles, and how to sign in."""

from collections.abc import Callable, Iterable
from copy import deepcopy
from typing import Any

from pleura.node.export.result_schema import result_schemas
from pleura.node.storage.tables import UNFINISHED, State
from pleura.node.web.access import roles_with
from pleura.node.web.guard import role_without_secret
from pleura.node.web.site import Site

SCHEMAS = "#/components/schemas/"


def describe(generate: Callable[[], dict[str, Any]], site: Site) -> dict[str, Any]:
    document, has_users = deepcopy(generate()), site.settings.http.has_users
    document["info"]["summary"] = "All that the pages show, as JSON."
    document["components"]["securitySchemes"] = schemes = _security_schemes(site)
    tags = (tag for methods in document["paths"].values() for each in methods.values() for tag in each["tags"])
    document["tags"] = [{"name": tag} for tag in dict.fromkeys(tags)]
    for path, methods in document["paths"].items():
        for operation in methods.values():
            _state_who_may_call(operation, schemes, needs_no_secret=not has_users and bool(role_without_secret(path)))
    document["paths"]["/api/jobs"]["get"]["x-codeSamples"] = [_example(site)]

    schemas = document["components"]["schemas"]
    for name in ("JobSummary", "JobDetails"):
        schemas[name]["properties"]["result"]["anyOf"] = [{"$ref": f"{SCHEMAS}Result"}, {"type": "null"}]
    schemas |= result_schemas(SCHEMAS)
    schemas["State"]["x-final-states"] = final = [state.value for state in State if state not in UNFINISHED]
    schemas["State"]["description"] = (
        f"The final states are {_listed(final, 'and')}. Stop polling at these: only a user's action, a later result or "
        "more images can change them."
    )
    return document


def _security_schemes(site: Site) -> dict[str, Any]:
    if site.settings.http.has_users:
        bearer, basic = "A user's password alone.", "A user and their password."
    else:
        bearer, basic = "The secret that `pleura link --secret` prints.", "The secret as the password, with any name."
    cookie = {"in": "cookie", "name": site.authenticator.cookie_name("session")}
    return {
        "bearer": {"type": "http", "scheme": "bearer", "description": bearer},
        "basic": {"type": "http", "scheme": "basic", "description": basic},
        "session": {"type": "apiKey", **cookie, "description": "A browser gets this at `/sign-in`."},
    }


def _state_who_may_call(operation: dict[str, Any], schemes: Iterable[str], *, needs_no_secret: bool) -> None:
    """FastAPI has noted the route's right as a scope of the bearer scheme. A route with none is open to all."""
    if not (noted := operation.setdefault("security", [])):
        return
    operation["x-roles"] = roles = roles_with(noted[0]["bearer"][0])
    operation["security"] = [{name: []} for name in schemes] + [{}] * needs_no_secret
    who = f"It needs the role {_listed(roles, 'or')}." + " On this node, it needs no secret." * needs_no_secret
    operation["description"] = f"{operation.get('description', '')}\n\n{who}".strip()


def _example(site: Site) -> dict[str, str]:
    """The password or the secret stays off the command line, where the machine's other users could read it."""
    http = site.settings.http
    credentials = "-u USER" if http.has_users else '-H @<(echo "Authorization: Bearer $(pleura link --secret)")'
    source = f"curl {credentials} '{http.address}/api/jobs?state=done&fluid=large&limit=5'"
    return {"lang": "bash", "label": "The five newest results with a large effusion", "source": source}


def _listed(names: Iterable[str], conjunction: str) -> str:
    *others, last = (f"`{name}`" for name in names)
    return f"{', '.join(others)} {conjunction} {last}" if others else last
