"""The settings of a sweep."""

from typing import TYPE_CHECKING, Any, Self, TypeVar

from pydantic import Field, model_validator

from seqflow.base.errors import InputError, did_you_mean
from seqflow.base.settings import Settings, TrainConfig, Training

if TYPE_CHECKING:
    from seqflow.core.member import Member

Config = TypeVar("Config", bound=TrainConfig)
_TRAINING = ("learning_rate", "clip", "schedule", "seed")
_TRIALS_TO_FIT = 10


class Range(Settings):
    low: int | float
    high: int | float
    log: bool = False
    """Whether each doubling is as likely as the next."""

    @property
    def is_whole(self) -> bool:
        return isinstance(self.low, int) and isinstance(self.high, int) and self.high > 1

    @model_validator(mode="after")
    def _check_ends(self) -> Self:
        if self.low >= self.high or (self.log and self.low <= 0):
            raise ValueError("A range needs low below high, and with log a low above 0.")
        return self


class Sweep(Settings):
    minutes: float = Field(10, gt=0, le=100_000)
    """The time for all the trials. None is started that would not end within it."""
    trials: int = Field(30, ge=1, le=10_000)
    """The most trials."""
    space: dict[str, Range | list[Any]] = Field(default_factory=dict)
    """For each setting to search, a list of values or {low, high, log}. By default the rate, dropout and width."""

    def space_for(self, config: TrainConfig, network: "type[Member]") -> dict[str, Range | list[Any]]:
        """Only settings of the network and its training, so that the data is prepared once."""
        if config.use in ("baseline", *network.after) or "network" in config.without:
            raise InputError("A sweep searches the settings of the network, which this job leaves out.")
        usual: dict[str, Range | list[Any]] = {
            "learning_rate": Range(low=5e-4, high=0.015, log=True),
            "dropout": Range(low=0.0, high=0.5),
            "width": [64, 128, 192, 256, 384],
        }
        space = (
            self.space
            or {
                name: values
                for name, values in usual.items()
                if name not in config.model_fields_set or getattr(config, name) is None
            }
            or usual
        )
        allowed = [
            name for name in network.settings.model_fields if name in _TRAINING or name not in Training.model_fields
        ]
        for name, values in space.items():
            if name not in allowed or not values:
                raise InputError(
                    f'A sweep cannot search "{name}".{did_you_mean(name, allowed)} It can search: {", ".join(allowed)}.'
                )
            for value in values if isinstance(values, list) else (values.low, values.high):
                config.changed(**{name: value})
        return space

    def trial_minutes(self, config: TrainConfig) -> float | None:
        """The job's own length if it states one, and otherwise a share of the budget."""
        return config.minutes or (None if config.epochs else self.minutes / min(self.trials + 1, _TRIALS_TO_FIT))

    def with_trial_length(self, config: Config) -> Config:
        return config.changed(minutes=self.trial_minutes(config))
