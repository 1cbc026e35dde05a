"""Choosing members and their weights. It sees only their predictions for validation data."""

from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

from seqflow.base.settings import Choice
from seqflow.core.member import Member

Weights = dict[str, float]
ROUNDS = 10
LEAST_WEIGHT = 0.01


class Mix(NamedTuple):
    weights: Weights
    """Shares that sum to one."""
    cost: float
    """On validation data. Lower is better."""
    parameters: Any = None
    """Whatever else was fitted with the weights."""


class Combiner:
    """A job says what a weighting costs. One whose weights are better fitted than searched for overrides `mix`."""

    can_mix = True
    margin = 0.0
    """By what share a further member must lower the cost to be worth its time."""

    def cost(self, weights: Weights) -> float:
        raise NotImplementedError

    def mix(self, names: list[str]) -> Mix:
        """Greedy selection with replacement (Caruana et al. 2004): add whichever member helps most, again and again."""
        chosen, tried = Counter[str](), list[Mix]()
        for count in range(1, (ROUNDS if len(names) > 1 else 1) + 1):
            options = {name: {own: n / count for own, n in (chosen + Counter([name])).items()} for name in names}
            costs = {name: self.cost(weights) for name, weights in options.items()}
            chosen[best := min(costs, key=costs.__getitem__)] += 1
            tried.append(Mix(options[best], costs[best]))
        return min(tried, key=lambda mix: mix.cost)

    def choose(self, members: Mapping[str, Member], choice: Choice) -> tuple[Mix, str | None]:
        """The mix to publish, and the best baseline. Only that one of the baselines may be part of a mix."""
        self.alone = {name: self.mix([name]) for name in members}
        baselines = sorted((name for name in members if members[name].is_baseline), key=lambda n: self.alone[n].cost)
        baseline = baselines[0] if baselines else None
        if choice.use != "best":
            return self.alone[baselines[0] if choice.use == "baseline" else choice.use], baseline
        offered = [name for name in baselines[:1] if not {name, "baseline"} & set(choice.without)]
        offered = [*offered, *(name for name in members if name not in baselines)] or baselines[:1]
        options = [self.alone[name] for name in offered]
        if self.can_mix and len(offered) > 1:
            mixed = self.mix(offered)
            needed = {other for name in mixed.weights for other in members[name].needs}
            kept = [name for name, weight in mixed.weights.items() if weight >= LEAST_WEIGHT or name in needed]
            options.append(mixed if len(kept) == len(mixed.weights) else self.mix(kept))
        return self.preferred(options), baseline

    def preferred(self, options: list[Mix]) -> Mix:
        """options: each member alone, cheapest first, and last their mix."""
        best = options[0]
        for option in options[1:]:
            best = option if option.cost < best.cost - self.margin * abs(best.cost) else best
        return best
