"""What the names and values in people's masks mean."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import Self

from pleura.nets.labels import REPORTED, Structure
from pleura.node.masks.names import Meaning, recognise
from pleura.node.refusal import Refusal

SUSPECT_NAMES = {
    Structure.EFFUSION: ("pleural fluid", re.compile("effusion|pleural.?fluid|thorax.?fluid")),
    Structure.PNEUMOTHORAX: ("pleural gas", re.compile("pneumothora|pleural.?(air|gas)")),
}
"""An unknown name that matches one of these is refused. As background, it would teach a network to miss the finding."""
STRUCTURE_CHOICES = f"{', '.join(REPORTED[:-1])} or {REPORTED[-1]}"
BACKGROUND = "background"
OWN_NUMBERING = "pleura"


@dataclass(frozen=True)
class LabelMapping:
    """The user's `--label` rules, and the names that a data set gives to its masks' values."""

    rules: Mapping[str, Meaning | None] = field(default_factory=dict)
    """The meaning of a value or of a pattern of names, in lower case. None means background."""
    names: Mapping[int, str] = field(default_factory=dict)

    @classmethod
    def parse(cls, options: Iterable[str]) -> Self:
        """Read `--label` options, and raise `ValueError` for one that is malformed."""
        mapping = cls()
        for option in options:
            name, _, target = (part.strip().lower() for part in option.rpartition("="))
            if not name and target == OWN_NUMBERING:
                mapping = mapping.with_own_numbering()
            elif name and (recognise(target) or target == BACKGROUND):
                mapping = replace(mapping, rules={**mapping.rules, name: recognise(target)})
            else:
                raise ValueError(
                    f"{option!r} is not NAME=MEANING, where MEANING is {STRUCTURE_CHOICES}, "
                    f"with or without right- or left- before it, or {BACKGROUND}."
                )
        return mapping

    def with_own_numbering(self) -> Self:
        return replace(self, names={label.value: label.name.lower() for each in REPORTED for label in each.labels})

    def with_names(self, names: Mapping[int, str]) -> Self:
        """Use a file's own names for its values, if it has any, in place of those of its data set."""
        return replace(self, names=names or self.names)

    def meaning_of_name(self, name: str) -> Meaning | None:
        """Return None for a structure that pleura does not segment."""
        folded = name.strip().lower()
        for pattern, meaning in self.rules.items():
            if pattern == folded or fnmatchcase(folded, pattern):
                return meaning
        if known := recognise(name):
            return known
        for structure, (finding, suspect) in SUSPECT_NAMES.items():
            if suspect.search(folded) and "card" not in folded:  # A pericardial effusion is background.
                raise Refusal(f"{name!r} may be {finding}; give --label '{name}={structure}' or '{name}={BACKGROUND}'.")
        return None

    def meaning_of_value(self, value: int) -> tuple[str, Meaning | None]:
        """The name of a value in a mask, and its meaning."""
        if str(value) in self.rules:
            return self.names.get(value, f"value {value}"), self.rules[str(value)]
        if value not in self.names:
            raise Refusal(
                f"Nothing says what the value {value} in its mask means; give, for example, --label {value}=effusion, "
                f"{value}=left-lung or {value}={BACKGROUND}, or --label {OWN_NUMBERING} for pleura's own numbering."
            )
        return self.names[value], self.meaning_of_name(self.names[value])
