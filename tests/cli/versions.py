"""Versions whose mistakes are known beforehand, and data sets of phantoms that are marked as an expert's."""

import csv
from dataclasses import replace

import numpy as np
from safetensors.torch import save
from typer.testing import CliRunner

from pleura.cli import app
from pleura.nets.architectures import build, describe
from pleura.nets.card import Preprocessing
from pleura.nets.labels import Structure, Task
from pleura.nets.model import load_network
from pleura.nets.patient_keys import patient_key
from pleura.nets.phantom import chest_phantom
from pleura.nets.registry import Registry
from pleura.nets.segmenter import Segmenter
from pleura.nets.volume import Volume
from pleura.train.dataset import Case, Dataset, Labeller, Scan

COARSE = {"shape": (32, 48, 60), "spacing_mm": (9.0, 6.0, 6.0)}


def pleura(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def rows(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


def add_version(name, task="effusion", *, saw=(), mistake=None, blind=False, guided=False):
    """Add the first shipped weights under a new card. The weights of a blind version really find nothing.

    An anatomy version gets the lung's weights, so it runs only where `Phantoms` stands in for the networks.
    """
    registry = Registry()
    card = replace(registry.card("effusion-1" if task == "effusion" else "lung-1"), structure=Task(task), guided=guided)
    weights = registry.weights(card.version)
    if blind:
        state = load_network(card, weights).state_dict()
        weights = save({key: (0 * value).contiguous() for key, value in state.items()})
    data = replace(card.data, patients=list(map(patient_key, saw)))
    return registry.add(replace(card, version=name, data=data, recipe={"mistake": mistake}), weights)


def add_picture_version(name):
    """Add a version for pictures that takes every pixel for lung."""
    architecture = describe("unet", "compact", inputs=1, outputs=1)
    state = {key: 0 * value + key.endswith("bias") for key, value in build(architecture).state_dict().items()}
    preprocessing = Preprocessing(spacing_mm=None, context=(0,), windows=((0, 255),), picture_size=32)
    card = replace(Registry().card("lung-1"), version=name, architecture=architecture, preprocessing=preprocessing)
    Registry().add(card, save(state))


class Phantoms:
    def __init__(self, folder):
        self.folder, self.truths = folder, {}

    def add(self, name, fluid_mm=40.0, *, lung="expert", effusion="expert", pneumothorax=None, patient=None, cut=0):
        """`cut` slices are removed from the feet's end."""
        volume, labels = chest_phantom(len(self.truths), left_fluid_mm=fluid_mm, **COARSE)
        volume = Volume(volume.hu[cut:], replace(volume.grid, origins_mm=volume.grid.origins_mm[cut:]))
        labels = labels[cut:]
        self.truths[volume.hu.tobytes()] = labels
        labellers = {"lung": lung, "effusion": effusion, "pneumothorax": pneumothorax}
        labelled = {Structure(name): Labeller(by) for name, by in labellers.items() if by}
        Dataset(self.folder).add(
            Case(name, patient_key(patient or name), labelled), Scan(volume.hu, labels, volume.grid)
        )
        return volume.grid.volume_ml(labels == 4)

    def stand_in_for_the_networks(self, monkeypatch):
        """Each version gives the true labels, but for the mistake that its card names."""

        def segment(segmenter, volume):
            labels = self.truths[volume.hu.tobytes()].copy()
            for version in segmenter.versions.values():
                match Registry().card(version).recipe.get("mistake"):
                    case "half":
                        labels[::2][labels[::2] == 4] = 2
                    case "swap":
                        labels = np.uint8([0, 2, 1, 4, 3])[labels]
                    case "nothing":
                        labels[:] = 0
                    case "fluid" | "gas" | "doubt" as mistake:  # In about 100 mL of the right lung.
                        labels.flat[np.flatnonzero(labels == 1)[:300]] = {"fluid": 3, "gas": 5, "doubt": 9}[mistake]
                    case "less lung":
                        labels[::4][labels[::4] == 1] = 7
                    case int(voxels) if not (labels == 4).any():
                        labels.flat[np.flatnonzero(labels == 1)[:voxels]] = 3
            return labels

        monkeypatch.setattr(Segmenter, "__call__", segment)
        return self
