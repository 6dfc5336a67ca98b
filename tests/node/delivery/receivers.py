"""Reporting systems that share no code with the node: python-hl7's MLLP server, and Medplum's FHIR server."""

import asyncio
import json
import os
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

import hl7
import pytest
from hl7.mllp import start_hl7_server

from tests.programs import program

FHIR_PACKAGES = Path(sys.prefix, "fhir-server/node_modules")


class MllpServer:
    """Keeps each message. It answers by the next of `answers`, or else with AA.

    An answer is a code, or a function from the message to the bytes to write before it hangs up.
    """

    def __init__(self, ssl=None):
        self.blocks, self.messages, self.answers, self.encoding, self._ssl = [], [], [], "utf-8", ssl

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._server = self._loop.run_until_complete(start_hl7_server(self._serve, "127.0.0.1", 0, ssl=self._ssl))
        self.settings = {"kind": "hl7", "host": "127.0.0.1", "port": self._server.sockets[0].getsockname()[1]}
        self._thread = threading.Thread(target=self._loop.run_forever)
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._server.close()
        self._loop.close()

    async def _serve(self, reader, writer):
        with suppress(asyncio.IncompleteReadError):
            self.blocks.append(await reader.readblock())
            self.messages.append(message := hl7.parse(self.blocks[-1].decode(self.encoding)))
            answer = self.answers.pop(0) if self.answers else "AA"
            if callable(answer):
                writer.write(answer(message))
            else:
                writer.writeblock(str(message.create_ack(answer)).encode(self.encoding))
            await writer.drain()
        writer.close()

    def statuses(self):
        return "".join(message["OBR.F25"] for message in self.messages)


@contextmanager
def fhir_server():
    """Yields a function that makes one request of the server, and returns its status and its JSON."""
    if not FHIR_PACKAGES.exists():
        pytest.skip("needs a FHIR server: scripts/npm-install fhir-server")
    command = [program("node"), Path(__file__).parents[2] / "fhir-server/server.cjs"]
    environment = os.environ | {"NODE_PATH": str(FHIR_PACKAGES)}
    with subprocess.Popen(command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:

        def request(method, path, body=None):
            print(json.dumps({"method": method, "path": path, "body": body}), file=server.stdin, flush=True)
            return json.loads(server.stdout.readline())

        yield request
