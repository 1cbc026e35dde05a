"""What may replace a champion, and what is held back."""

import json
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from test_classifier import fit as fit_classifier
from test_forecaster import fit_forecaster

import seqflow
from seqflow.base.workspace import Workspace
from seqflow.core.contest import judge
from seqflow.jobs.classifier import drift as classifier_drift
from seqflow.jobs.classifier.calibration import Blend, cross_fitted, log_softmax, sure_threshold
from seqflow.jobs.classifier.scores import evaluation
from seqflow.jobs.forecaster.config import ForecasterConfig, SeriesColumns
from seqflow.jobs.forecaster.drift import data_concerns
from seqflow.jobs.forecaster.prepared import read_series
from seqflow.store.registry import Registry


def sales(weeks=101, stores=6, brands=8):
    """Weekly sales with a price, and promotions that multiply them."""
    index = pd.MultiIndex.from_product(
        [pd.date_range("2022-01-03", periods=weeks, freq="7D"), range(stores), range(brands)],
        names=["week", "store", "brand"],
    )
    frame, draws = index.to_frame(index=False), np.random.default_rng(0).random((len(index), 2))
    deal = draws[:, 0] < 0.1
    return frame.assign(
        sold=np.round(100 * (1 + frame["brand"]) * (0.7 + draws[:, 1]) * (1 + 3 * deal)), price=3 - deal
    )


def is_last(frame):
    return frame["week"] == frame["week"].max()


def times(frame, rows, factor, column="sold"):
    return frame.assign(**{column: frame[column].mask(rows, frame[column] * factor)})


SOUND = {
    "a new week": lambda new: new,
    "a new product": lambda new: pd.concat([new, new[is_last(new) & (new["brand"] == 0)].assign(brand=99)]),
    "a discontinued product": lambda new: new[~(is_last(new) & (new["brand"] == 0))],
    "a product taken out": lambda new: new[new["brand"] != 0],
    "a promotion": lambda new: times(new, is_last(new) & (new["brand"] == 7), 15),
    "a busy week": lambda new: times(new, is_last(new), 3),
    "a rolling window": lambda new: new[new["week"] > "2022-03-01"],
    "a corrected week": lambda new: times(new, new["week"] == new["week"].unique()[-2], 1.5),
    "a small revision": lambda new: times(new, new["week"] > "2000", 1.03),
}
FAULTY = {
    "40 of the champion's 48 series are missing": lambda new: new[new["store"] == 0],
    "8 of the champion's 48 series are missing": lambda new: new[new["store"] != 0],
    "the champion learnt from 4,800": lambda new: new[new["week"] > "2023"],
    "the data ends at 2023-10-30": lambda new: new[new["week"] < "2023-11"],
    "48 series have new values of over 20 times": lambda new: times(new, is_last(new), 1000),
    "1 series have new values of over 20 times": lambda new: times(new, new.index == len(new) - 1, 1000),
    "48 of the 48 new values are over 5 times off": lambda new: times(new, is_last(new), 0),
    "times off the champion's forecast": lambda new: times(new, is_last(new), 0.001),
    "that the champion learnt have changed": lambda new: times(new, new["week"] > "2000", 1000),
    "have changed, as from": lambda new: times(new, new["store"] < 2, 2),
    "--known values are": lambda new: times(new, is_last(new), 100, "price"),
}


@pytest.fixture(scope="module")
def concerns(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sales")
    sales(100).to_csv(folder / "old.csv", index=False)
    settings = {"series": ["store", "brand"], "known": "price", "horizon": 4, "use": "baseline", "last_period": "keep"}
    champion = fit_forecaster(folder, folder / "old.csv", **settings)[0]

    def of(export):
        export(sales()).to_csv(folder / "new.csv", index=False)
        return "; ".join(data_concerns(read_series([folder / "new.csv"], champion.layout.reading).panel, champion))

    return of


@pytest.mark.parametrize("export", SOUND.values(), ids=SOUND)
def test_ordinary_changes_in_series_raise_no_concern(concerns, export):
    assert concerns(export) == ""


@pytest.mark.parametrize("words", FAULTY)
def test_a_faulty_export_of_series_is_named(concerns, words):
    assert words in concerns(FAULTY[words])


@pytest.mark.parametrize(("factor", "is_sound"), [(1, True), (1000, False), (0.001, False)])
def test_a_series_without_times_is_judged_by_its_level(tmp_path, factor, is_sound):
    values = pd.DataFrame({"value": np.random.default_rng(0).normal(100, 20, 210)})
    values[:200].to_csv(tmp_path / "old.csv", index=False)
    (values[10:] * factor).to_csv(tmp_path / "new.csv", index=False)
    champion = fit_forecaster(tmp_path, tmp_path / "old.csv", use="baseline")[0]
    panel = read_series([tmp_path / "new.csv"], champion.layout.reading).panel
    assert (not list(data_concerns(panel, champion))) == is_sound


def test_a_faulty_export_of_labelled_rows_is_named(reviews, tmp_path):
    classes = ("bad", "good", "odd")
    old, more = reviews(400, noise=0.1, classes=classes), reviews(300, seed=1, noise=0.1, classes=classes)
    champion = fit_classifier(tmp_path / "champion", old, use="baseline")[0]
    swapped = {"bad": "good", "good": "bad", "odd": "odd"}
    exports = {
        "": old + more + reviews(100, seed=2, classes=(*classes, "loud")),
        'classes "odd" are missing': [row for row in old + more if row[1] != "odd"],
        "and the champion learnt from": old[:150],
        "rows that it learnt from": [(text, swapped[label]) for text, label in old],
        "new rows": old + [(text, label) for (text, _), (_, label) in pairwise(more)],
    }
    for number, (words, rows) in enumerate(exports.items()):
        model, valid = fit_classifier(tmp_path / str(number), rows, use="baseline")
        found = "; ".join(classifier_drift.data_concerns(model, champion, valid))
        assert words in found and bool(found) == bool(words)


def test_an_equal_classifier_wins_rarely_and_a_better_one_mostly():
    """The challenger's blend is fitted to the rows that judge it, and the champion's to others."""
    random, rows, classes = np.random.default_rng(0), 150, 20

    def wins(noise):
        true = 2 * random.normal(size=(2 * rows, classes))
        targets, units = (true + random.gumbel(size=true.shape)).argmax(1), np.arange(rows)
        ours, theirs = (true + size * random.normal(size=true.shape) for size in (noise, 1))
        new = cross_fitted({"member": ours[:rows]}, targets[:rows], units)
        old = Blend.fit({"member": theirs[rows:]}, targets[rows:]).log_probabilities({"member": theirs[:rows]})
        scored = (evaluation({"model": (own, own.argmax(1))}, targets[:rows], units, None) for own in (new, old))
        return judge(*scored, "log_loss").promote

    assert sum(wins(1) for _ in range(60)) <= 3
    assert sum(wins(0) for _ in range(10)) >= 8


def test_a_blend_gains_nothing_in_a_contest_from_the_rows_that_it_was_fitted_to():
    random = np.random.default_rng(0)
    logits, targets = {"noise": random.normal(size=(100, 30))}, random.integers(30, size=100)
    fitted, crossed = (
        Blend.fit(logits, targets).log_probabilities(logits),
        cross_fitted(logits, targets, np.arange(100)),
    )
    by_chance = log_softmax(np.zeros((1, 30)))[0, 0]
    assert fitted[np.arange(100), targets].mean() > by_chance > crossed[np.arange(100), targets].mean()


def test_another_precision_takes_over_and_the_same_one_does_not(reviews, tmp_path):
    rows = reviews(300, noise=0.1)
    (plain, valid), (careful, _) = (
        fit_classifier(tmp_path / str(precision), rows, use="baseline", precision=precision)
        for precision in (None, 0.9)
    )
    pairs = ((careful, plain), (plain, careful), (careful, careful))
    assert [new.contest(old, valid, "log_loss").promote for new, old in pairs] == [True, True, False]


@pytest.mark.parametrize("rows", [300, 2000])
def test_the_precision_holds_on_as_many_new_rows_nine_times_in_ten(rows):
    random, held = np.random.default_rng(0), []
    for _ in range(400):
        confidence = 1 - 0.7 * random.beta(0.5, 1.6, (2, rows))
        is_right = random.random((2, rows)) < confidence
        if threshold := sure_threshold(confidence[0], is_right[0], 0.95):
            held.append(is_right[1][confidence[1] >= threshold].mean() >= 0.95)
    assert len(held) > 350 and 0.86 < np.mean(held) < 0.96


def test_a_few_hundred_rows_give_most_of_the_answers_that_could_be_sure():
    random, answered = np.random.default_rng(0), []
    for _ in range(100):
        confidence = 1 - 0.7 * random.beta(0.5, 1.6, 300)
        answered.append((confidence >= (sure_threshold(confidence, random.random(300) < confidence, 0.95) or 2)).mean())
    ranked = np.sort(1 - 0.7 * random.beta(0.5, 1.6, 100_000))[::-1]
    assert np.mean(answered) > 2 / 3 * (ranked.cumsum() / np.arange(1, len(ranked) + 1) >= 0.95).mean()


def test_wrong_labels_cap_the_precision_that_is_promised():
    random = np.random.default_rng(0)
    confidence = 1 - 0.5 * random.beta(0.3, 2, 3000)
    assert sure_threshold(confidence, random.random(3000) < confidence.clip(max=0.93), 0.96) is None


@pytest.mark.parametrize("size", [300, 4000])
def test_a_new_class_of_a_handful_of_rows_takes_over_and_a_slip_does_not(reviews, tmp_path, size):
    rows = reviews(size, noise=0.2)
    champion = fit_classifier(tmp_path / "old", rows, use="baseline")[0]
    for count in (1, 4):
        new = [(f"a refund for order {number}", "refund") for number in range(count)]
        model, valid = fit_classifier(tmp_path / str(count), rows + new, use="baseline")
        decision = model.contest(champion, valid, "log_loss")
        assert not list(classifier_drift.data_concerns(model, champion, valid))
        assert (decision.promote, "refund" in decision.reason) == (count > 1, count > 1)


def test_a_new_class_does_not_excuse_a_worse_model():
    targets = np.arange(400) % 2
    good, poor = (log_softmax(size * np.eye(2)[targets]) for size in (3, 1))
    new, old = (evaluation({"model": (own, targets)}, targets, np.arange(400), None) for own in (poor, good))
    assert not judge(new, old, "log_loss", gain="it knows more").promote


def test_the_recipe_has_every_setting_that_says_what_the_values_mean():
    recipe = ForecasterConfig(data="sales.csv", device="cpu").recipe
    assert SeriesColumns.model_fields.keys() <= recipe.keys() and not {"data", "device", "encoding"} & recipe.keys()


@pytest.mark.usefixtures("flow_workspace")
def test_a_nightly_job_holds_back_a_faulty_export_and_keeps_a_rollback(saved, tmp_path, command):
    job = saved(
        "job: forecaster\ndata: juice.csv\nseries: [store, brand]\ntarget: sold\nuse: baseline\npredictions: next.csv"
    )

    def night(frame):
        frame.to_csv(tmp_path / "juice.csv", index=False)
        return json.loads(command("run", job, "--json"))

    def first_time():
        return pd.read_csv(tmp_path / "next.csv")["time"][0]

    assert night(sales(100))["champion"] and first_time() == "2023-12-04"
    before = (tmp_path / "next.csv").stat().st_mtime_ns
    for weeks in (101, 102, 102):
        held = night(times(sales(weeks), sales(weeks)["week"] > "2000", 1000))
        assert (held["version"], held["champion"], held["held_back"]) == (weeks - 99, False, True)
    remedy = "seqflow promote juice 3 --release"
    assert "since version 2" in held["promotion"] and (tmp_path / "next.csv").stat().st_mtime_ns == before
    for shown in (held["promotion"], Path(held["report"]).read_text(encoding="utf-8"), command("compare", "juice")):
        assert remedy in " ".join(shown.split())

    assert "not pinned" in command(*remedy.split()[1:]) and first_time() == "2023-12-18"
    assert "pinned" in command("promote", "juice", 1) and first_time() == "2023-12-04"
    assert [version["pinned"] for version in seqflow.compare("juice")] == [True, False, False]
    pinned = night(sales(101))
    assert (
        not pinned["champion"] and "version 1 is pinned until `seqflow promote juice --release`" in pinned["promotion"]
    )
    seqflow.promote("juice", release=True)
    assert night(sales(101))["champion"] and first_time() == "2023-12-11"

    Registry(Workspace.at()).client.set_registered_model_alias("juice", "champion", "1")  # as in MLflow's UI
    assert "pinned" in night(sales(101))["promotion"]


@pytest.mark.usefixtures("flow_workspace")
def test_other_reading_or_another_level_is_not_taken_for_new_data():
    def train(weeks, **settings):
        frame = sales(weeks, stores=1, brands=1)[["week", "sold"]].drop(index=[20, 40, 60])
        return seqflow.train("forecaster", frame, name="reading", use="baseline", **settings)

    assert train(100)["champion"] and train(100, level=0.9)["champion"]
    changed = train(101, level=0.9, absent="zero")
    assert not changed["champion"] and "absent auto → zero" in changed["promotion"]
    assert seqflow.predict("reading")[0]["time"] == "2023-12-11"


@pytest.mark.usefixtures("flow_workspace")
def test_text_and_pairs_that_are_cut_short_or_garbled_are_held_back(prose, pairs):
    def text(lines):
        return seqflow.train("lm", lines, name="held-text", use="baseline")

    def translate(rows):
        return seqflow.train("translator", rows, name="held-pairs", use="baseline")

    lines, rows = prose(400).splitlines(), pairs(400)
    assert text(lines)["champion"] and "distinct lines" in text(lines[:100])["promotion"]
    assert "bits a character" in text([f"<td>{line[::-1]}</td>" for line in lines])["promotion"]
    assert translate(rows)["champion"] and translate(rows[:100])["held_back"]
    assert not translate(pairs(500))["held_back"]


@pytest.mark.usefixtures("flow_workspace")
def test_a_network_that_fails_is_left_out_unless_it_was_asked_for(prose):
    settings = {"name": "failing", "learning_rate": 1000, "epochs": 2, "width": 32}
    result = seqflow.train("lm", prose(300).splitlines(), **settings)
    assert result["champion"] and result["scores"]["network"] is None and "diverged" in result["notes"][0]
    assert "was left out" in Path(result["report"]).read_text(encoding="utf-8")
    with pytest.raises(seqflow.InputError, match="diverged"):
        seqflow.train("lm", prose(300).splitlines(), use="network", **settings)
