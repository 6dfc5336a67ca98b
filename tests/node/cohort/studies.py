"""Tiny chests, and a stand-in for the networks that knows their labels."""

import shutil

import nibabel

from pleura.nets.phantom import chest_phantom
from pleura.node.cohort.weights import Weights
from pleura.node.results.label_file import to_nifti
from pleura.node.synthetic import write_series

CHEST, LABELS = chest_phantom(shape=(30, 48, 60), spacing_mm=(9.5, 6.0, 6.0))


class KnownLabels:
    """`before` is called with the number of each run, counted from 1."""

    def __init__(self, monkeypatch):
        self.runs, self.labels, self.before = 0, LABELS, lambda run: None
        monkeypatch.setattr(Weights, "segmenter", lambda weights: self._loaded(weights))

    def _loaded(self, weights):
        self.versions = {card.structure.value: card.version for card in weights.cards}
        return self

    def __call__(self, volume, progress):
        self.runs += 1
        self.before(self.runs)
        return self.labels.copy()


def add_volume(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    nibabel.save(to_nifti(CHEST.hu, CHEST.grid), path)
    return path


def add_study(folder, **attributes):
    return write_series(CHEST, folder, **attributes)


def zipped(folder):
    archive = shutil.make_archive(folder, "zip", folder)
    shutil.rmtree(folder)
    return archive
