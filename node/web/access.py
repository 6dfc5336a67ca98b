"""The caller, and what each role allows."""

import re
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from fastapi import Depends, HTTPException, Request, Security
from fastapi.security import HTTPBearer

from pleura.node.settings.http import Role

LINKABLE = re.compile(r"/|/jobs/\d+|/quality|/health|/docs")
"""The pages that another site may link to, and that signing in may lead on to."""

Right = Literal["send", "monitor", "view", "review", "operate"]
RIGHTS: dict[Role, tuple[Right, ...]] = {
    "sender": ("send",),
    "monitor": ("monitor",),
    "viewer": ("monitor", "view"),
    "reader": ("monitor", "view", "review"),
    "operator": ("send", "monitor", "view", "review", "operate"),
}


@dataclass(frozen=True)
class Caller:
    user: str | None
    """The person's or the script's name. It is None for the node's secret, which names nobody."""
    address: str
    role: Role
    has_session: bool = False

    @property
    def actor(self) -> str:
        """The name in the audit trail."""
        return f"{self.user or 'anonymous'}@{self.address}"

    @property
    def home(self) -> str:
        """The first page that the role may see."""
        return "/" if self.may("view") else "/health" if self.may("monitor") else "/docs"

    def may(self, right: Right) -> bool:
        return right in RIGHTS[self.role]


def address_of(request: Request) -> str:
    return request.client.host if request.client else ""


def roles_with(right: Right) -> list[Role]:
    return [role for role, rights in RIGHTS.items() if right in rights]


_BEARER = HTTPBearer(scheme_name="bearer", auto_error=False)
"""The guard reads the credentials. This only makes FastAPI note each route's right in the OpenAPI document."""


def _needs(right: Right) -> Any:
    async def check(request: Request, _: Annotated[object, Depends(_BEARER)]) -> Caller:
        caller: Caller = request.state.caller
        if not caller.may(right):
            roles = " or ".join(f"`{role}`" for role in roles_with(right))
            raise HTTPException(403, f"This needs the role {roles}, and yours is `{caller.role}`.")
        return caller

    return Security(check, scopes=[right])


Sender = Annotated[Caller, _needs("send")]
Monitor = Annotated[Caller, _needs("monitor")]
Viewer = Annotated[Caller, _needs("view")]
Reader = Annotated[Caller, _needs("review")]
Operator = Annotated[Caller, _needs("operate")]
