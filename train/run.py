"""One training run, from a recipe and a data set to a registered version."""

import hashlib
import json
import re
import subprocess
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save

from pleura.nets import anatomy
from pleura.nets.architectures import build, describe
from pleura.nets.card import Card, Preprocessing, TrainingData
from pleura.nets.labels import Structure, Task
from pleura.nets.model import Model, load_network
from pleura.nets.network import Network
from pleura.nets.registry import Registry
from pleura.nets.resnet import ResNet
from pleura.nets.segmenter import label_volume
from pleura.nets.volume import Volume
from pleura.train.cache import PHANTOMS, Source, training_phantom
from pleura.train.confusion import confusion_matrix, dice
from pleura.train.dataset import Case, DataError, Dataset, Labeller, Scan, fingerprint
from pleura.train.loop import Step, fit, rank
from pleura.train.recipe import Augmentation, Recipe
from pleura.train.sampler import Sampler
from pleura.train.split import set_aside, split
from pleura.train.validation import Validation

NON_COMMERCIAL = "For non-commercial use only, as some of the training data is."
PLAIN = Augmentation(warp=False, appearance=False)


class Run:
    """`fold` is the part of the patients to hold out, or None to learn from all."""

    def __init__(self, recipe: Recipe, dataset: Dataset | None, fold: int | None, registry: Registry) -> None:
        self.dataset, self.registry, self.fold = dataset, registry, fold
        self.parent = _parent(recipe, registry)
        if self.parent:
            parent = self.parent
            recipe = replace(recipe, parent=parent.version, preprocessing=parent.preprocessing, guided=parent.guided)
        self.recipe, self.structure = recipe, recipe.structure.learns_from[-1]
        self.architecture = self.parent.architecture if self.parent else _architecture(recipe)
        cases = dataset.cases() if dataset else []
        seen = set(self.parent.data.patients if self.parent else ())
        parts = split(cases, recipe.data, fold, seen, self._has_fluid)
        needed = set(recipe.structure.learns_from)
        self.used, self.held_out = ([case for case in part if needed <= case.labelled.keys()] for part in parts)
        eligible = {case.patient for case in self.used if self._is_expert(case)} - seen
        self.training, self.validation = set_aside(self.used, eligible, recipe.data.validation)
        self._check()

    @property
    def scored(self) -> list[Case]:
        """The held-out cases that an expert labelled."""
        return list(filter(self._is_expert, self.held_out))

    @property
    def settings(self) -> dict[str, Any]:
        """The recipe as the card stores it."""
        return json.loads(json.dumps(asdict(self.recipe) | {"fold": self.fold}))

    @property
    def digest(self) -> str:
        """The same for two runs only if they lead to the same weights."""
        identity = self.settings, self.architecture, fingerprint(self.used)
        return hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:8]

    def finished_as(self, version: str) -> Card | None:
        """The card of that version, if this very run made it."""
        if version not in self.registry:
            return None
        card = self.registry.card(version)
        return card if (card.recipe, card.data.fingerprint) == (self.settings, fingerprint(self.used)) else None

    def train(
        self,
        version: str,
        runs: Path,
        device: torch.device,
        watch: Callable[[Step], None] = lambda _: None,
        metrics: dict[str, Any] | None = None,
    ) -> Card | None:
        """Train, or resume, and register the result with `metrics` added to its own. Only rank 0 returns a card."""
        self.registry.check_new_name(version)
        if not (learnt := self.learn(version, runs, device, watch)):
            return None
        card, weights = learnt
        scores = {"held_out_dice": self._held_out_dice(Model(card, weights, device))}
        return self.register(replace(card, metrics=card.metrics | scores | (metrics or {})), weights, runs)

    def learn(
        self, version: str, runs: Path, device: torch.device, watch: Callable[[Step], None]
    ) -> tuple[Card, bytes] | None:
        """On rank 0, the card and the weights, which nothing held out has touched."""
        torch.manual_seed(self.recipe.seed)
        card, network = self._card(version), self._initial_network()
        if any(size % network.multiple for field in self.recipe.schedule.fields for size in field):
            raise DataError(f"This network needs schedule.fields whose sizes are multiples of {network.multiple}.")
        validation = None
        if self.validation:
            plain = replace(self.recipe, augmentation=PLAIN, data=replace(self.recipe.data, phantoms=0))
            validation = Validation(self._sampler(self.validation, plain, runs, device))
        sampler = self._sampler(self.training, self.recipe, runs, device)
        fit(network, sampler, validation, self._checkpoint(version, runs), watch)
        if rank():
            return None
        if validation:
            network.load_state_dict(validation.best["weights"])
            card = replace(card, metrics={"chosen_step": validation.best["step"]})
        return card, save({name: tensor.cpu().contiguous() for name, tensor in network.state_dict().items()})

    def register(self, card: Card, weights: bytes, runs: Path) -> Card:
        card = self.registry.add(card, weights)
        self._checkpoint(card.version, runs).unlink(missing_ok=True)
        return card

    def _initial_network(self) -> Network:
        if self.parent:
            return load_network(self.parent, self.registry.weights(self.parent.version))
        network = build(self.architecture)
        if path := self.recipe.encoder_weights:
            resnet = next((module for module in network.modules() if isinstance(module, ResNet)), None)
            if resnet is None:
                raise DataError("The recipe's encoder_weights needs a network with resnet = true.")
            try:
                resnet.load_pretrained(load_file(path), _channel_shares(self.recipe.preprocessing))
            except (OSError, SafetensorError, KeyError, RuntimeError) as error:
                raise DataError(f"The recipe's encoder_weights, {path}, is no ResNet-18 from timm: {error}") from error
        return network

    def _has_fluid(self, case: Case) -> bool:
        assert self.dataset is not None
        labels = self.dataset.load(case).labels
        return any((labels == label.value).any() for label in Structure.EFFUSION.labels)

    def _checkpoint(self, version: str, runs: Path) -> Path:
        return runs / version / f"checkpoint-{self.digest}.pt"

    def _check(self) -> None:
        recipe, pictures = self.recipe, self.recipe.preprocessing.spacing_mm is None
        if self.fold is not None and not 0 <= self.fold < recipe.data.folds:
            raise DataError(f"There is no fold {self.fold}: the recipe has folds 0 to {recipe.data.folds - 1}.")
        if not self.training and recipe.data.phantoms < 1:
            needed = " and ".join(recipe.structure.learns_from)
            raise DataError(f"No case to learn from has {needed} labels; name a data set with --data.")
        if recipe.data.validation and not self.validation:
            raise DataError("The recipe's data.validation needs an expert-labelled patient that no parent has seen.")
        for case in self.used + self.held_out:
            if case.picture != pictures:
                raise DataError(f"The recipe is for {'2D pictures' if pictures else 'CT'}, and case {case.id} is not.")

    def _sampler(self, cases: Sequence[Case], recipe: Recipe, runs: Path, device: torch.device) -> Sampler:
        data, cache = recipe.data, runs / "cache"
        sources: list[Source] = []
        weights: list[float] = []
        if self.dataset:
            sources = [Source(cache, case.sha256, partial(self.dataset.load, case)) for case in cases]
            weights = [data.expert_weight if self._is_expert(case) else 1 for case in cases]
            weights = [weight * (1 - data.phantoms) / sum(weights) for weight in weights]
        if data.phantoms:
            sources += [
                Source(cache, f"phantom {index}", partial(training_phantom, index), is_phantom=True)
                for index in range(PHANTOMS)
            ]
            weights += [data.phantoms / PHANTOMS] * PHANTOMS
        return Sampler(sources, weights, recipe, device)

    def _is_expert(self, case: Case) -> bool:
        return case.labelled[self.structure] == Labeller.EXPERT

    def _card(self, version: str) -> Card:
        before = self.parent.data if self.parent else TrainingData("", [], {})
        patients = sorted({*before.patients, *(case.patient for case in self.used)})
        data = TrainingData(fingerprint(self.used), patients, _sources(self.used, before.sources))
        recipe, created = self.recipe, datetime.now(UTC).isoformat(timespec="seconds")
        parts = version, recipe.structure, self.architecture, recipe.preprocessing, data, self.settings, created
        non_commercial = any(re.search(r"\bNC\b", licence) for licence in data.sources.values())
        return Card(
            *parts, commit=_commit(), guided=recipe.guided, parent=recipe.parent, terms=NON_COMMERCIAL * non_commercial
        )

    def _held_out_dice(self, model: Model) -> dict[str, float]:
        """By case, for those whose mask is not empty."""
        scores: dict[str, float] = {}
        for case in self.scored:
            assert self.dataset is not None
            scan, labels = self.dataset.load(case), self.structure.labels
            if np.isin(scan.labels, labels).any():
                scores[case.id] = round(
                    dice(confusion_matrix(scan.labels, found_labels(model, scan), scan.grid), labels), 4
                )
        return scores


def found_labels(model: Model, scan: Scan) -> np.ndarray:
    """What one network finds by itself."""
    if scan.grid is None:
        return (
            model.segment_picture(torch.from_numpy(scan.values[0])).numpy()[None] * model.card.structure.draws.labels[0]
        )
    return label_volume(Volume(scan.values, scan.grid), [model])


def _channel_shares(preprocessing: Preprocessing) -> torch.Tensor:
    """How much of a pretrained filter each input channel gets: most goes to the slice that is segmented."""
    nearness = 0.25 ** torch.tensor(preprocessing.context).abs()
    return (nearness / nearness.sum()).repeat(len(preprocessing.windows)) / len(preprocessing.windows)


def _parent(recipe: Recipe, registry: Registry) -> Card | None:
    if not recipe.parent:
        return None
    card = registry.current(recipe.structure) if recipe.parent == "current" else registry.card(recipe.parent)
    if card.structure != recipe.structure:
        raise DataError(f"{card.version} segments the {card.structure}, and the recipe is for the {recipe.structure}.")
    return card


def _architecture(recipe: Recipe) -> dict[str, Any]:
    preprocessing = recipe.preprocessing
    outputs = anatomy.OUTPUTS if recipe.structure is Task.ANATOMY else 2 if preprocessing.spacing_mm else 1
    ends: dict[str, Any] = {"inputs": preprocessing.channels, "outputs": outputs}
    try:
        description = describe(**{"name": ""} | recipe.network | ends)
        with torch.device("meta"):
            build(description)
    except (ValueError, TypeError, KeyError, IndexError) as error:
        raise DataError(f"The recipe's network can't be built: {error}") from error
    return description


def _sources(cases: Sequence[Case], before: dict[str, str]) -> dict[str, str]:
    licences = {collection: set(terms.split("; ")) for collection, terms in before.items()}
    for case in cases:
        licences.setdefault(case.collection or "unnamed", set()).add(case.licence or "not stated")
    return {collection: "; ".join(sorted(terms)) for collection, terms in sorted(licences.items())}


def _commit() -> str | None:
    """Of pleura's own source, if it runs from a checkout."""
    root = Path(__file__).resolve().parents[1]
    if not (root / ".git").exists():
        return None
    command = ["git", "-C", str(root), "describe", "--always", "--abbrev=12", "--dirty"]
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout.strip() or None
