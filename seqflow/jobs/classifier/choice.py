"""Choosing on validation data: the baseline, the network or their blend, and when to be sure."""

from seqflow.jobs.classifier.calibration import Blend, sure_threshold
from seqflow.jobs.classifier.config import ClassifierChoice
from seqflow.jobs.classifier.predictor import Classifier, Deciding, Examples
from seqflow.jobs.classifier.scores import UNKNOWN

BALANCES = (0.0, 0.25, 0.5, 0.75, 1.0)


def decide(model: Classifier, valid: Examples, choice: ClassifierChoice) -> None:
    """Set `model.deciding`, from the logits that its members gave to rows that they had not learnt."""
    valid = Examples(valid.rows[model.targets(valid) != UNKNOWN])
    targets, hashes = model.targets(valid), valid.rows["hash"].to_numpy()
    logits = {member: model.memory.recall(member, hashes) for member in sorted(model.memory.logits)}
    blends = {member: Blend.fit({member: own}, targets) for member, own in logits.items()}
    offered: dict[str, Blend] = (
        blends | {"blend": Blend.fit(logits, targets)} if choice.use == "best" else {choice.use: blends[choice.use]}
    )

    def cost(deciding: Deciding) -> tuple[float, float]:
        model.deciding = deciding
        scores = model.score({"model": offered[deciding.uses].log_probabilities(logits)}, valid)
        # A blend has one more weight to fit, so it must win by more than one weight gains by luck (Akaike's rule).
        log_loss = scores.cost("log_loss") + (deciding.uses == "blend") / len(targets)
        return log_loss if choice.metric == "log_loss" else scores.cost(choice.metric), log_loss

    balances = BALANCES if choice.metric == "macro_f1" else BALANCES[:1]
    options = [Deciding(uses, blends | {uses: offered[uses]}, balance) for uses in offered for balance in balances]
    model.deciding = best = min(options, key=cost)
    if choice.precision:
        chosen, confidence = model.choose(offered[best.uses].log_probabilities(logits))
        best.precision, best.threshold = (
            choice.precision,
            sure_threshold(confidence, chosen == targets, choice.precision),
        )
