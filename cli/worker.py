"""`pleura worker`: an extra worker on another GPU or machine."""

from pleura.cli.options import Config, DataDir, Device, configured


def worker(config: Config = None, data_dir: DataDir = None, device: Device = None) -> None:
    """Share the queue of a running node, through its database and its data directory."""
    with configured(config, data_dir, flags={"workers.device": device}) as settings:
        from pleura.node.logs import configure_logging
        from pleura.node.service import running_workers, stop_request

        configure_logging()
        stop = stop_request()
        with running_workers(settings):
            stop.wait()
