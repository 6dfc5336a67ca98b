"""Versions of the weights: the shipped ones, and the user's in `PLEURA_MODELS_DIR`.

A version is a folder with `weights.safetensors` and `card.json`, and never changes. Beside the folders, a file for
each task, such as `lung.promoted`, lists its promotions. The last one is the current version. The file
`candidates` lists the versions that a node tries beside the current ones.
"""

import hashlib
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from pleura.nets.card import Card
from pleura.nets.files import replacing
from pleura.nets.labels import Task

SHIPPED = Path(__file__).with_name("weights")
CARD, WEIGHTS = "card.json", "weights.safetensors"
VERSION_NAME = re.compile(r"[A-Za-z0-9][\w.+-]{0,63}", re.ASCII)


class ModelError(Exception):
    """A version is missing, damaged or unfit. The text is for the user."""


def read_card(folder: Path) -> Card:
    try:
        return Card.from_json((folder / CARD).read_bytes())
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise ModelError(f"The model card in {folder} can't be read: {error}") from error


def read_weights(folder: Path) -> bytes:
    """The safetensors file, checked against its card."""
    try:
        weights = (folder / WEIGHTS).read_bytes()
    except OSError as error:
        raise ModelError(f"The weights in {folder} can't be read: {error.strerror}.") from error
    if hashlib.sha256(weights).hexdigest() != read_card(folder).sha256:
        raise ModelError(f"The weights in {folder} are damaged: their checksum is not the card's. Copy them again.")
    return weights


def write_version(folder: Path, card: Card, weights: bytes) -> Card:
    card = replace(card, sha256=hashlib.sha256(weights).hexdigest())
    for name, content in ((WEIGHTS, weights), (CARD, card.to_json().encode())):  # the card makes it a version
        with replacing(folder / name) as file:
            file.write(content)
    return card


class Registry:
    def __init__(self, folder: Path | None = None) -> None:
        data_home = Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share")
        self.folder = folder or Path(os.environ.get("PLEURA_MODELS_DIR") or data_home / "pleura/models")

    def __contains__(self, version: str) -> bool:
        return version in self._folders()

    def cards(self) -> list[Card]:
        """Every version, oldest first."""
        return sorted(map(self.card, self._folders()), key=lambda card: card.created)

    def card(self, version: str) -> Card:
        card = read_card(self.path(version))
        if card.version != version:
            raise ModelError(f"The folder {self.path(version)} holds version {card.version}; give it that name.")
        return card

    def path(self, version: str) -> Path:
        folders = self._folders()
        if version not in folders:
            raise ModelError(f"There is no model version {version!r}; `pleura models list` shows them.")
        return folders[version]

    def weights(self, version: str) -> bytes:
        return read_weights(self.path(version))

    def current(self, task: Task) -> Card:
        """The version last promoted, or else the newest shipped one."""
        if promoted := self._promotions(task):
            if promoted[-1] not in self:
                raise ModelError(f"The promoted version {promoted[-1]} is gone; run `pleura models rollback {task}`.")
            return self.card(promoted[-1])
        shipped = (read_card(card.parent) for card in SHIPPED.glob(f"*/{CARD}"))
        if not (cards := [card for card in shipped if card.structure == task]):
            raise ModelError(f"This installation has no {task} weights; install pleura again.")
        return max(cards, key=lambda card: card.created)

    def select(self, named: Mapping[Task, str | None]) -> list[Card]:
        """The versions that analyse a scan: the named or else the current ones. Anatomy is left out if none uses it."""

        def card(task: Task) -> Card:
            return self.card(version) if (version := named.get(task)) else self.current(task)

        chosen: dict[Task, Card] = {task: card(task) for task in Task if task is not Task.ANATOMY}
        if any(each.guided for each in chosen.values()):
            chosen = {Task.ANATOMY: card(Task.ANATOMY)} | chosen
        for task, each in chosen.items():
            if each.structure != task:
                raise ModelError(f"{each.version} is not a model of the {task} in CT.")
        return list(chosen.values())

    def current_versions(self) -> dict[str, str]:
        """What `Segmenter.load().versions` would be, without loading torch."""
        return {card.structure.value: card.version for card in self.select({})}

    def candidates(self) -> list[str]:
        return self._names_in("candidates")

    def candidate_versions(self) -> dict[str, str]:
        """As `current_versions`, with the candidates in their places. It is empty if that makes no difference."""
        cards = list(map(self.card, self.candidates()))
        if not cards:
            return {}
        chosen = self.select({card.structure: card.version for card in cards})
        versions = {card.structure.value: card.version for card in chosen}
        return {} if versions == self.current_versions() else versions

    def set_candidates(self, versions: Sequence[str]) -> None:
        self._store_names("candidates", versions)

    def add(self, card: Card, weights: bytes) -> Card:
        self.check_new_name(card.version)
        return write_version(self.folder / card.version, card, weights)

    def export(self, version: str, folder: Path) -> None:
        """A copy to pass on, which tells nothing of who the patients were."""
        if (folder / CARD).exists():
            raise ModelError(f"{folder} already holds a version; name another folder.")
        write_version(folder, self.card(version).without_patients(), self.weights(version))

    def check_new_name(self, version: str) -> None:
        if not VERSION_NAME.fullmatch(version):
            raise ModelError(f"{version!r} can't name a version: use up to 64 letters, digits and . _ + -")
        if version in self:
            raise ModelError(f"Version {version} exists, and versions never change; choose another name.")

    def promote(self, version: str) -> Card:
        card = self.card(version)
        if card.preprocessing.spacing_mm is None:
            raise ModelError(f"{version} was trained on 2D pictures, so the node can't run it on CT.")
        self.weights(version)
        promotions = self._promotions(card.structure)
        if promotions[-1:] != [version]:
            self._record(card.structure, [*promotions, version])
        if version in (candidates := self.candidates()):
            self.set_candidates([each for each in candidates if each != version])
        return card

    def rollback(self, task: Task) -> Card:
        """Undo the last promotion, and return the version that is current again."""
        promotions = self._promotions(task)
        if not promotions:
            raise ModelError(f"No {task} version has been promoted, so there is nothing to roll back.")
        if len(promotions) > 1:
            self.weights(promotions[-2])
        self._record(task, promotions[:-1])
        return self.current(task)

    def _folders(self) -> dict[str, Path]:
        # The user's come last, so that no later release can ship a version that hides one of theirs.
        return {card.parent.name: card.parent for root in (SHIPPED, self.folder) for card in root.glob(f"*/{CARD}")}

    def _promotions(self, task: Task) -> list[str]:
        return self._names_in(f"{task}.promoted")

    def _record(self, task: Task, promotions: list[str]) -> None:
        self._store_names(f"{task}.promoted", promotions)

    def _names_in(self, file_name: str) -> list[str]:
        path = self.folder / file_name
        return path.read_text().split() if path.exists() else []

    def _store_names(self, file_name: str, versions: Sequence[str]) -> None:
        with replacing(self.folder / file_name) as file:
            file.write("".join(f"{version}\n" for version in versions).encode())
