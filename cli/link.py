"""`pleura link`: the way into the dashboard."""

from typing import Annotated

import typer

from pleura.cli.options import Config, DataDir, configured, fail


def link(
    secret: Annotated[bool, typer.Option("--secret", help="Print only the secret, for a script.")] = False,
    config: Config = None,
    data_dir: DataDir = None,
) -> None:
    """Print the link to the dashboard. While the node has no users, the link signs you in."""
    from pleura.node.secret import stored_link

    with configured(config, data_dir) as settings:
        url = stored_link(settings)
    if secret and "#" not in url:
        fail("This node has users, so it takes no secret. Give the script a user of its own under [http.users.NAME].")
    print(url.partition("#")[2] if secret else url)
