"""A member and a job from outside the package. SEQFLOW_PLUGINS names this module."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from seqflow.base.files import read_json, write_json
from seqflow.base.settings import Choice, TrainConfig
from seqflow.core.combiner import Combiner
from seqflow.core.inputs import Inputs
from seqflow.core.job import Job
from seqflow.core.member import Fitted, Member
from seqflow.core.model import Model
from seqflow.core.scores import Evaluation
from seqflow.jobs import add_member, register


@dataclass
class Stored(Member):
    value: float

    def save(self, folder):
        write_json(folder / "value.json", self.value)

    @classmethod
    def load(cls, folder, device):
        return cls(read_json(folder / "value.json"))


class Drift(Stored):
    """A forecaster's member: the last value, plus the mean change."""

    name = "drift"

    @classmethod
    def fit(cls, data, settings, context):
        series = data.panel.series[0].values
        return data.backtested([cls(np.diff(series[: ends[0]]).mean()) for ends in (data.cuts.train, *data.refit_ends)])

    def predict(self, inputs):
        return inputs.by_window(lambda windows: windows.past[:, -1:] + self.value)


@dataclass
class Numbers:
    """The toy job guesses a number from a file of them."""

    stages: ClassVar = ("parse",)
    parts: dict

    @classmethod
    def load(cls, folders):
        return cls(read_json(folders["parse"] / "examples.json"))

    def held_out(self, split):
        return self.parts[split]


class Lowest(Stored):
    name, is_baseline, pick = "lowest", True, min

    @classmethod
    def fit(cls, data, settings, context):
        member = cls(cls.pick(data.parts["train"]))
        return Fitted(member, {"guesses": member.predict(data.held_out("valid"))})

    def predict(self, inputs):
        return np.full(len(inputs), self.value)


class Highest(Lowest):
    name, is_baseline, pick = "highest", False, max


@dataclass
class GuessCombiner(Combiner):
    held_out: dict
    actual: list

    def cost(self, weights):
        return np.square(
            sum(weight * self.held_out[name]["guesses"] for name, weight in weights.items()) - self.actual
        ).mean()


class Guesser(Model):
    job, data, answer = "guess", Numbers, {"guess": float}

    @classmethod
    def combine(cls, data, members, held_out, choice):
        mix, baseline = GuessCombiner(held_out, data.held_out("valid")).choose(members, choice)
        return cls(members=members, weights=mix.weights, baseline=baseline)

    def guess(self):
        return sum(weight * self.members[name].value for name, weight in self.weights.items())

    def inputs(self, data, reading):
        return Inputs(data)

    def answers(self, inputs, options):
        return ({"guess": self.guess()} for _ in inputs)

    def read(self, files, reading):
        return np.loadtxt(files[0])

    def score(self, examples):
        guesses = {name: member.value for name, member in self.members.items()} | {"model": self.guess()}
        totals = {name: np.array([[abs(own - one), 1] for one in examples]) for name, own in guesses.items()}
        return Evaluation(totals, lambda sums: {"mae": sums[..., 0] / sums[..., 1]}, {"numbers": len(examples)})

    def save_own(self, folder):
        pass

    @classmethod
    def load_own(cls, folder):
        return {}


class GuessChoice(Choice):
    metric: str = "mae"


class GuessConfig(GuessChoice, TrainConfig):
    """Guess a number."""

    job: ClassVar = "guess"
    choice_settings: ClassVar = GuessChoice


class GuessJob(Job):
    config, flow, model = GuessConfig, "toy_flow:train_guesser", "toy_plugin:Guesser"
    members = {"lowest": "toy_plugin:Lowest", "highest": "toy_plugin:Highest"}


register(GuessJob())
add_member("forecaster", "drift", "toy_plugin:Drift")
