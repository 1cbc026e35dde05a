"""Several labels a text."""

import json
import random
from pathlib import Path

import fitting
import mlflow.pyfunc
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, log_expit
from sklearn import metrics
from test_serving import served

import seqflow
from seqflow import InputError
from seqflow.jobs.classifier.calibration import Blend, calibrated_loss
from seqflow.jobs.classifier.config import ClassifierConfig, Columns
from seqflow.jobs.classifier.data import clean_tables
from seqflow.jobs.classifier.drift import data_concerns
from seqflow.jobs.classifier.multi_label import MultiLabel
from seqflow.jobs.classifier.multi_label_scores import evaluation
from seqflow.jobs.classifier.thresholds import label_thresholds
from seqflow.serving.predictor import Predictor

WORDS = {"billing": "invoice", "delivery": "parcel", "urgent": "now"}
FILLER = ["a", "my", "the", "is", "was", "please", "hello", "about", "and", "your"]


def tickets(count, seed=0):
    """One word gives each label away. About a quarter of the texts have none."""
    chance, rows = random.Random(seed), []
    for _ in range(count):
        labels = [label for label in WORDS if chance.random() < 0.35]
        words = [*map(WORDS.get, labels), *chance.choices(FILLER, k=6)]
        rows.append((" ".join(chance.sample(words, len(words))), labels))
    return rows


def frame(rows):
    return pd.DataFrame(rows, columns=["text", "labels"])


def fit(folder, rows, **settings):
    folder.mkdir(exist_ok=True)
    frame(rows).to_json(path := folder / "rows.jsonl", orient="records", lines=True)
    return fitting.fit("classifier", path, folder, multi_label=True, **{"use": "baseline"} | settings)


def read(path, **columns):
    tables, metadata = clean_tables({"train": [path]}, Columns(multi_label=True, **columns))
    return list(zip(tables["train"]["text"], tables["train"]["label"], strict=True)), metadata


def as_cells(write):
    return lambda rows, path: frame([(text, write(labels)) for text, labels in rows]).to_csv(path, index=False)


def as_flags(yes, no):
    return lambda rows, path: pd.DataFrame(
        {"id": number, "text": text} | {name: yes if name in labels else no for name in WORDS}
        for number, (text, labels) in enumerate(rows)
    ).to_csv(path, index=False)


def as_fasttext(rows, path):
    path.write_text("".join(" ".join([*(f"__label__{own}" for own in labels), text]) + "\n" for text, labels in rows))


LAYOUTS = {
    "comma.csv": (as_cells(", ".join), False),
    "bar.csv": (as_cells("|".join), False),
    "space.csv": (as_cells(" ".join), False),
    "fasttext.txt": (as_fasttext, False),
    "python.csv": (as_cells(str), True),
    "numpy.csv": (as_cells(lambda labels: str(np.array(labels))), True),
    "lists.jsonl": (lambda rows, path: frame(rows).to_json(path, orient="records", lines=True), True),
    "lists.parquet": (lambda rows, path: frame(rows).to_parquet(path), True),
    "flags.csv": (as_flags(1, 0), True),
    "booleans.csv": (as_flags(True, False), True),
    "ticks.csv": (as_flags("x", ""), True),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_every_layout_gives_the_same_labels(tmp_path, name):
    (write, can_say_none), rows = LAYOUTS[name], [("invoice now", ["billing", "urgent"]), *tickets(80)]
    write(rows, tmp_path / name)
    found, metadata = read(tmp_path / name)
    assert found == [row for row in rows if row[1] or can_say_none]
    assert metadata["dropped"].get("empty label", 0) == len(rows) - len(found)


def test_a_separator_is_worked_out_only_when_it_is_plain(saved_table):
    def labels(cells, **columns):
        return read(saved_table([(f"text {n}", cell) for n, cell in enumerate(cells * 5)]), **columns)[1]["labels"]

    assert labels(["Late, lost|Fees", "fees|Fees", "Late, lost"]) == ["Fees", "Late, lost"]
    assert labels(["card lost", "card fees", "top up"]) == ["card fees", "card lost", "top up"]
    assert labels(["a b", "a c"], label_separator="space") == labels(["a&b", "c"], label_separator="&") == list("abc")
    with pytest.raises(InputError, match="--label-separator"):
        labels(["a|b", "a,b", "a"])
    with pytest.raises(InputError, match="name no label"):
        labels(["[0, 1, 0]", "[1, 1, 0]"])


def test_columns_of_flags_can_be_named_and_are_not_guessed_beside_a_list(saved_table):
    rows = [(f"text number {n}", "a|b" if n % 3 else "a", n % 2, int(n < 5), int(n > 15)) for n in range(20)]
    path = saved_table(rows, header=("text", "tags", "vip", "old", "new"))
    assert read(path, label="old,new")[1]["labels"] == ["new", "old"]
    assert read(path, label="tags")[1]["labels"] == ["a", "b"]
    with pytest.raises(InputError, match='could be in "tags"'):
        read(path)


@pytest.mark.parametrize("name", ["lists.jsonl", "bar.csv", "flags.csv"])
def test_without_the_option_the_refusal_names_it(tmp_path, name):
    LAYOUTS[name][0](tickets(40), tmp_path / name)
    with pytest.raises(InputError, match="--multi-label"):
        clean_tables({"train": [tmp_path / name]}, Columns())


@pytest.mark.parametrize("settings", [{"label_separator": "|"}, {"metric": "micro_f1"}])
def test_settings_for_several_labels_need_the_option(settings):
    with pytest.raises(InputError, match="--multi-label"):
        ClassifierConfig.parse({"data": "a.csv"} | settings)


def calibrated(rows, centres, seed=0):
    draws = np.random.default_rng(seed)
    logits = 1.5 * draws.normal(size=(rows, len(centres))) + centres
    return logits, draws.random(logits.shape) < expit(logits)


def test_scores_are_scikit_learns_and_an_unknown_label_is_a_miss():
    logits, targets = calibrated(900, [0, -1, -3])
    answers, chosen = {"model": (log_expit(logits), logits > -0.5)}, logits > -0.5
    assert evaluation(answers, targets, np.arange(900)).scores("model") == pytest.approx(
        {
            "micro_f1": metrics.f1_score(targets, chosen, average="micro"),
            "macro_f1": metrics.f1_score(targets, chosen, average="macro"),
            "log_loss": sum(map(metrics.log_loss, targets.T, expit(logits).T)),
            "accuracy": metrics.accuracy_score(targets, chosen),
        }
    )
    wider = evaluation(answers, np.column_stack([targets, targets[:, 0]]), np.arange(900)).scores("model")
    assert wider["macro_f1"] == pytest.approx(metrics.f1_score(targets, chosen, average="macro") * 3 / 4)


def test_calibration_finds_the_true_probabilities():
    logits, targets = calibrated(8000, [0, -1, -3])
    loud = {"member": 3 * logits + 2}
    assert np.exp(Blend.fit(loud, targets).log_probabilities(loud)) == pytest.approx(expit(logits), abs=0.05)
    assert calibrated_loss(logits, targets) == pytest.approx(
        sum(map(metrics.log_loss, targets.T, expit(logits).T)), 0.01
    )


@pytest.mark.parametrize("average", ["macro", "micro"])
def test_thresholds_from_few_rows_come_near_the_best_on_new_ones(average):
    centres = [0, -2, -4, -4, -5, -5]
    logits, targets = calibrated(20_000, centres, seed=99)

    def f1(thresholds):
        return metrics.f1_score(targets, expit(logits) >= thresholds, average=average)

    grid = np.linspace(0.02, 0.6, 30)
    by_label = [metrics.f1_score(targets, expit(logits) >= cut, average=None) for cut in grid]
    best = np.max(by_label, 0).mean() if average == "macro" else max(map(f1, grid))
    few = [calibrated(500, centres, seed) for seed in range(10)]
    assert min(f1(label_thresholds(expit(own), true, f"{average}_f1")) for own, true in few) > best - 0.025


def test_thresholds_gain_nothing_in_a_contest_from_the_rows_that_chose_them():
    found, targets = log_expit(calibrated(200, [-1] * 40)[0]), calibrated(200, [-1] * 40, seed=1)[1]
    rule = MultiLabel([""] * 40, [], 200, True).tuned(found, targets, "micro_f1")
    fitted, crossed = rule.choose(found)[0], rule.choose_out_of_sample(found, targets, np.arange(200))
    assert metrics.f1_score(targets, fitted, average="micro") > metrics.f1_score(targets, crossed, average="micro")


@pytest.mark.parametrize("settings", [{}, {"use": "network", "width": 16, "embedding": 16, "epochs": 8}], ids=str)
def test_each_member_learns_several_labels_and_none(tmp_path, settings):
    trained = fit(tmp_path, tickets(400), precision=0.9, **settings)
    assert trained.on_test.scores("model")["micro_f1"] > 0.97
    texts = ["hello my parcel is about the invoice", "hello a please and my the"]
    both, neither = Predictor(fitting.reopened(trained.model, tmp_path)).predict(texts, top=3, explain=True)
    assert (sorted(both["labels"]), neither["labels"]) == (["billing", "delivery"], [])
    assert both["labels"] == [own["label"] for own in both["top"][:2]]
    assert {word for word, _ in both["words"][:2]} == {"parcel", "invoice"}
    first, second, third = (own["confidence"] for own in both["top"])
    assert both["confidence"] == pytest.approx(first * second * (1 - third), abs=1e-3)


def test_where_every_text_had_a_label_every_answer_has_one(tmp_path):
    model = fit(tmp_path, [row for row in tickets(300) if row[1]]).model
    assert [len(answer["labels"]) for answer in Predictor(model).predict(["hello please", ""])] == [1, 1]


def test_a_new_label_takes_over_and_faulty_exports_are_named(tmp_path):
    rows = tickets(400)
    champion = fit(tmp_path / "champion", rows).model
    exports = {
        "": rows + [(f"a refund for invoice {number}", ["billing", "refund"]) for number in range(4)],
        '"urgent" are missing': [(text, [own for own in labels if own != "urgent"]) for text, labels in rows],
        "out of step": [(text, rows[number - 1][1]) for number, (text, _) in enumerate(rows)],
    }
    for number, (words, export) in enumerate(exports.items()):
        trained = fit(tmp_path / str(number), export)
        found = "; ".join(data_concerns(trained.model, champion, valid := trained.data.held_out("valid")))
        assert words in found and bool(found) == bool(words)
        assert words or trained.model.contest(champion, valid, "macro_f1").promote
        assert not trained.model.contest(trained.model, valid, "macro_f1").promote


@pytest.mark.usefixtures("flow_workspace")
def test_several_labels_from_a_file_to_every_way_of_answering(tmp_path, command, saved):
    as_flags(1, 0)(tickets(300), data := tmp_path / "tagged.csv")
    as_cells(json.dumps)(tickets(60, seed=1), test := tmp_path / "test.csv")
    flags = ["--multi-label", "--use", "baseline", "--metric", "macro_f1", "--test", test, "--json"]
    result = json.loads(command("train", "classifier", data, *flags))
    assert result["champion"] and result["scores"]["model"]["macro_f1"] > 0.97
    assert seqflow.evaluate("tagged", test)["scores"] == result["scores"]
    assert "threshold" in Path(result["report"]).read_text(encoding="utf-8")

    texts = ["hello my parcel is about the invoice", "hello a please and my the"]
    expected, new = seqflow.predict("tagged", texts, top=2), saved("\n".join(["text", *texts]), "new.csv")
    for name in ("out.csv", "out.parquet"):
        command("predict", "tagged", "--file", new, "--output", tmp_path / name)
    assert pd.read_csv(tmp_path / "out.csv", na_filter=False)["labels"].tolist() == [
        "; ".join(expected[0]["labels"]),
        "",
    ]
    assert list(map(list, pd.read_parquet(tmp_path / "out.parquet")["labels"])) == [own["labels"] for own in expected]

    exported = mlflow.pyfunc.load_model(str(folder := seqflow.export("tagged", tmp_path / "exported")))
    assert exported.metadata.get_output_schema().input_names() == ["labels", "confidence", "in_scope"]
    assert exported.predict(texts, params={"top": 2}).to_dict("records") == expected
    with served(folder) as (_, client):
        assert client.post("/invocations?top=2", json={"inputs": texts}).json()["predictions"] == expected

    single = frame([(text, labels[0]) for text, labels in tickets(300) if labels])
    assert "--multi-label" in seqflow.train("classifier", single, name="tagged", use="baseline")["promotion"]
