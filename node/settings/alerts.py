"""The rules by which a result raises an alert."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, PositiveFloat, model_validator

from pleura.node.settings.base import Name, Section


class AlertRule(Section):
    """A rule fires on a side that reaches all of its limits."""

    enabled: bool = True
    volume_ml: PositiveFloat | None = None
    hemithorax_percent: float | None = Field(default=None, gt=0, le=100)
    size: Literal["small", "moderate", "large"] | None = None
    increase_ml: PositiveFloat | None = None
    increase_ml_per_day: PositiveFloat | None = None
    pneumothorax_ml: PositiveFloat | None = None

    @property
    def limits(self) -> dict[str, float | str]:
        return self.model_dump(exclude={"enabled"}, exclude_none=True)

    @model_validator(mode="after")
    def _require_a_limit(self) -> Self:
        if self.enabled and not self.limits:
            raise ValueError("give the rule a limit, such as volume_ml = 1000, or set enabled = false")
        return self


DEFAULT_RULES = {
    "large": AlertRule(size="large"),
    "volume": AlertRule(volume_ml=1000),
    "hemithorax": AlertRule(hemithorax_percent=40),
    "growth": AlertRule(increase_ml=300),
    "pneumothorax": AlertRule(pneumothorax_ml=100),
}

AlertRules = Annotated[dict[Name, AlertRule], AfterValidator(lambda given: DEFAULT_RULES | given)]
"""A site's own rule adds to the default ones, unless it has the name of one."""
