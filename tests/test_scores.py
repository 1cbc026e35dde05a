import numpy as np
import pytest

from seqflow.core.scores import Evaluation, verdict


def evaluation(baseline, model):
    totals = {"baseline": baseline, "model": model}
    blocks = {member: np.column_stack([errors, np.ones(len(errors))]) for member, errors in totals.items()}
    return Evaluation(blocks, lambda sums: {"error": sums[..., 0] / sums[..., 1]}, {"rows": len(model)})


ERRORS = np.random.default_rng(0).normal(10, 2, 400)


def test_the_interval_is_the_textbooks_for_a_mean():
    summary = evaluation(ERRORS, ERRORS).summary()
    half = 1.96 * ERRORS.std() / 20
    assert summary["intervals"]["model"]["error"] == pytest.approx(
        [ERRORS.mean() - half, ERRORS.mean() + half], abs=0.03
    )
    assert summary["scores"]["network"] is None


@pytest.mark.parametrize(
    ("model", "uses", "words"),
    [
        (ERRORS - 0.05, "blend", "beats the baseline"),
        (ERRORS[::-1] - 0.05, "blend", "level with the baseline"),
        (ERRORS + 1, "network", "worse than the baseline"),
        (ERRORS, "baseline", "did not improve"),
    ],
    ids=["steady lead", "same lead in noise", "loss", "baseline wins"],
)
def test_the_verdict_claims_only_what_chance_cannot_explain(model, uses, words):
    assert words in verdict(evaluation(ERRORS, model), "error", uses, asked_for=False)
