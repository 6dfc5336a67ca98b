"""Gets an access token by OAuth 2's client credentials grant (RFC 6749, section 4.4)."""

import time
from urllib.parse import quote_plus

from pydantic import SecretStr

from pleura.node.connections import NotSent, Rejected, Unavailable, call, json_object
from pleura.node.settings.peers import HttpPeer, OAuthClient

MARGIN_S = 30
"""A token is renewed this long before it expires."""
USUAL_LIFE_S = 300
"""How long a token is used if the server doesn't say when it expires."""


class AccessToken:
    def __init__(self, client: OAuthClient, timeout_s: float) -> None:
        self._scope = client.scope
        self._server = HttpPeer(
            url=client.token_url,
            username=quote_plus(client.client_id),
            password=SecretStr(quote_plus(client.client_secret.get_secret_value())),
            tls=client.tls,
            timeout_s=timeout_s,
        )
        self.forget()

    def forget(self) -> None:
        self._token: SecretStr | None = None
        self._renew_at = 0.0

    def get(self) -> SecretStr:
        if self._token and time.monotonic() < self._renew_at:
            return self._token
        form = {"grant_type": "client_credentials", "scope": self._scope}
        try:
            response = call(
                self._server, "POST", tolerate=[400, 401], data=form, headers={"Accept": "application/json"}
            )
        except (Rejected, Unavailable) as error:
            raise NotSent(f"no token could be had: {error}") from None
        answer = json_object(response)
        if not answer.get("access_token"):
            raise NotSent(f"the token server answered HTTP {response.status_code} and gave no token; check `oauth`")
        self._token = SecretStr(answer["access_token"])
        self._renew_at = time.monotonic() + float(answer.get("expires_in") or USUAL_LIFE_S) - MARGIN_S
        return self._token
