"""Decides which studies belong to one patient."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import combinations
from typing import Self

from pleura.node.series.identity import is_placeholder, normalise_name
from pleura.node.storage.tables import Study


@dataclass(frozen=True)
class Patient:
    """What one study says of its patient. The birth date and the sex are empty if it does not state them."""

    id: str
    issuer: str
    name: str
    birth_date: str
    sex: str

    @classmethod
    def stated(cls, patient_id: str, issuer: str, name: str, birth_date: str, sex: str) -> Self:
        initial = {"MALE": "M", "FEMALE": "F", "M": "M", "F": "F"}.get(sex.upper(), "")
        return cls(patient_id, issuer, normalise_name(name), birth_date if birth_date.strip("0") else "", initial)

    @classmethod
    def of(cls, study: Study) -> Self:
        return cls.stated(*(getattr(study, column.key) for column in COLUMNS))

    @property
    def is_identified(self) -> bool:
        """Whether the ID, and the name or the birth date, are more than placeholders."""
        return self.agrees_with(self)

    def agrees_with(self, other: Self) -> bool:
        """A comparison with another person's study is worse than none, so a name or birth date must confirm the ID."""
        is_confirmed = not is_placeholder(self.name) or all((self.birth_date, other.birth_date))
        return (
            (self.id, self.issuer, self.name) == (other.id, other.issuer, other.name)
            and not self._contradicts(other)
            and is_confirmed
            and not is_placeholder(self.id)
        )

    def is_ambiguous(self, known: Iterable[Self]) -> bool:
        """Whether it fits two different people among `known`, as a study without a sex fits a man and a woman."""
        fitting = {each for each in known if self.agrees_with(each)}
        return any(one._contradicts(other) for one, other in combinations(fitting, 2))

    def same_person(self, known: Iterable[Self]) -> set[Self]:
        """Return those among `known` that are this person beyond doubt."""
        everyone = {self, *known}
        if self.is_ambiguous(everyone):
            return set()
        return {each for each in everyone if self.agrees_with(each) and not each.is_ambiguous(everyone)}

    def _contradicts(self, other: Self) -> bool:
        pairs = (self.birth_date, other.birth_date), (self.sex, other.sex)
        return any(own and theirs and own != theirs for own, theirs in pairs)


COLUMNS = (Study.patient_id, Study.patient_issuer, Study.patient_name, Study.patient_birth_date, Study.patient_sex)
"""The arguments of `Patient.stated`, for a query."""
