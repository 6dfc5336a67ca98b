"""`pleura serve`: the node."""

from typing import Annotated

import typer

from pleura.cli.options import Config, DataDir, Device, OrthancUrl, configured
from pleura.cli.terminal import is_interactive


def serve(
    config: Config = None,
    data_dir: DataDir = None,
    dicom_port: Annotated[int | None, typer.Option(metavar="N", help="By default 11112.")] = None,
    http_port: Annotated[int | None, typer.Option(metavar="N", help="By default 8080.")] = None,
    orthanc: OrthancUrl = None,
    workers: Annotated[int | None, typer.Option(metavar="N", help="By default 1; 0 if all run elsewhere.")] = None,
    device: Device = None,
) -> None:
    """Receive chest CT over DICOM, analyse it, and deliver the results."""
    flags = {"dicom.port": dicom_port, "http.port": http_port, "workers.count": workers, "workers.device": device}
    with configured(config, data_dir, orthanc, flags) as settings:
        from pleura.node.logs import configure_logging
        from pleura.node.secret import stored_link
        from pleura.node.service import running_node, stop_request

        configure_logging()
        stop = stop_request()
        with running_node(settings):
            link = stored_link(settings) if is_interactive() else "`pleura link` prints its link."
            print(f"The dashboard: {link}", flush=True)
            stop.wait()
