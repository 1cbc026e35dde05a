import numpy as np
import pandas as pd
import pytest
import torch
from fitting import fit

from seqflow import InputError
from seqflow.base.devices import present_devices
from seqflow.core.model import FORMAT
from seqflow.jobs.lm.combiner import alone
from seqflow.jobs.lm.config import Generation
from seqflow.jobs.lm.data import suitable_tokens
from seqflow.jobs.lm.generation import Continuations, narrowed
from seqflow.jobs.lm.lstm import network_outputs
from seqflow.jobs.lm.members import cache
from seqflow.jobs.lm.streams import Streams
from seqflow.serving.answers import write_answers
from seqflow.serving.predictor import Predictor
from seqflow.store.models import load_model
from seqflow.text.cleaning import clean


def fit_on(folder, text, valid, **settings):
    for name, content in (("train", text), ("valid", valid), ("test", "The end of the tale.\n" * 5)):
        (folder / name).write_text(content, encoding="utf-8")
    return fit("lm", folder / "train", folder, valid=folder / "valid", test=folder / "test", **settings).model


@pytest.fixture(scope="module", params=present_devices())
def model(request, prose, tmp_path_factory):
    # A name that training never saw gives the cache something to win by.
    valid = prose(150, seed=1).replace("The baker", "Tom Marmalade")
    settings = {"tokens": "bpe", "order": 4, "epochs": 4, "width": 48, "device": request.param}
    return fit_on(tmp_path_factory.mktemp("model"), prose(600), valid, **settings)


def continuation(model, name, prompts):
    weights, gate = (model.weights, model.gate) if name == "model" else (alone(model.members[name]), None)
    return Continuations(model.members, weights, gate, prompts, len(model.tokenizer.vocabulary))


def test_the_blend_is_chosen_when_it_helps_and_wins_on_new_text(model, prose):
    evaluation = model.evaluate(prose(100, seed=2).replace("My aunt", "Ada Lampwick"))
    assert model.uses == "blend"
    assert evaluation.cost("loss") < min(evaluation.cost("loss", member) for member in ("baseline", "network"))
    assert evaluation.lead_interval("loss")[0] > 0


def test_text_that_the_gate_was_fitted_to_is_kept_out_of_contests(model, prose):
    valid = prose(150, seed=1).replace("The baker", "Tom Marmalade")
    assert 0.3 < len(model.unseen(valid)) / len(valid) < 0.7


@pytest.mark.parametrize("member", ["kneser_ney", "network", "cache", "model"])
def test_scores_come_from_a_true_distribution_that_has_not_seen_the_token(model, prose, member):
    """The reader is given only what came before, so it cannot have looked ahead."""
    ids, start = model.tokenizer.encode(prose(3, seed=3) * 2), model.tokenizer.start
    scored = model.log_probabilities(Streams.of([ids], start), [member])[member]
    found = continuation(model, member, [[start, *ids[:end].tolist()] for end in range(len(ids))]).distributions()
    assert found.sum(1) == pytest.approx(1, abs=1e-4)
    assert np.log(found[range(len(ids)), ids]) == pytest.approx(scored, abs=0.01)


@pytest.mark.parametrize("member", ["kneser_ney", "network"])
def test_reading_a_token_at_a_time_equals_reading_at_once(model, prose, member):
    ids = model.tokenizer.encode(prose(2, seed=3)).tolist()
    stepwise = continuation(model, member, [ids[5:], ids[:1]])
    for step, token in enumerate(ids[1:]):
        stepwise.read(np.array([token]), None if step else np.array([1]))
    assert stepwise.distributions() == pytest.approx(continuation(model, member, [ids]).distributions(), abs=1e-3)


def test_the_cache_equals_a_plain_loop(monkeypatch):
    monkeypatch.setattr(cache, "CACHE_TOKENS", 20)
    random = np.random.default_rng(0)
    streams = Streams.of([random.integers(4, 9, length, np.int32) for length in (270, 1, 40)], start=3)
    outputs = torch.randn(len(streams), 6)
    expected = torch.zeros(len(streams), len(cache.SHARPNESS))
    for now in range(len(streams)):
        past = range(max(streams.begins[now], now - 20), now)
        similarity = torch.cosine_similarity(outputs[past], outputs[now][None])
        for column, sharpness in enumerate(cache.SHARPNESS):
            expected[now, column] = (
                (sharpness * similarity).softmax(0)[streams.targets[past] == streams.targets[now]].sum()
            )
    torch.testing.assert_close(cache.cache_probabilities(outputs, streams)[0], expected, atol=1e-4, rtol=0)


@torch.no_grad()
def test_a_long_text_scores_the_same_in_rows_and_stretches_as_in_one_pass(model, prose, monkeypatch):
    streams = Streams.of([model.tokenizer.encode(prose(700, seed=4))], model.tokenizer.start)
    network = model.members["network"].network
    straight = network(torch.from_numpy(streams.inputs)[:, None].to(network.bias.device))[0][:, 0]
    torch.testing.assert_close(network_outputs(network, streams), straight, atol=0.01, rtol=0)
    whole = model.log_probabilities(streams, ["model"])["model"]
    monkeypatch.setattr("seqflow.jobs.lm.streams.STRETCH_TOKENS", 4096)
    assert len(streams) > 2 * 4096
    assert model.log_probabilities(streams, ["model"])["model"] == pytest.approx(whole, abs=0.01)


def test_a_lines_score_does_not_depend_on_the_other_lines(model, prose):
    predictor, line = Predictor(model), "The baker mends old nets at home, at dawn."
    [alone] = predictor.predict([line], score=True)
    long, empty, among, shuffled = predictor.predict(
        [prose(200), "", line, "nets The old, mends at baker."], score=True
    )
    assert among["log_probability"] == pytest.approx(alone["log_probability"], abs=0.01)
    assert among["perplexity"] < shuffled["perplexity"]
    assert (empty["tokens"], empty["log_probability"]) == (0, None)
    assert long["text"] == prose(200)


def test_generation_continues_the_prompt_and_obeys_its_seed(model):
    def text(**options):
        return Predictor(model).predict("The baker", **{"length": 40} | options)[0]["text"]

    assert text(seed=1) == text(seed=1) != text(seed=2)
    assert text(seed=1).startswith("The baker ")
    assert text(seed=1, temperature=0) == text(seed=2, top_k=1) == text(seed=3, top_p=1e-6)
    assert not any(mark in text(seed=1, temperature=50, length=500) for mark in ("<unk>", "<pad>", "<bos>"))


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [0.1, 0.5, 0.3, 0.1]),
        ({"top_k": 2}, [0, 0.625, 0.375, 0]),
        ({"top_k": 3}, [1 / 9, 5 / 9, 3 / 9, 0]),
        ({"top_p": 0.7}, [0, 0.625, 0.375, 0]),
        ({"top_p": 0.4}, [0, 1, 0, 0]),
        ({"temperature": 0.5}, [1 / 36, 25 / 36, 9 / 36, 1 / 36]),
    ],
)
def test_sampling_options_narrow_the_distribution(options, expected):
    options = Generation(**{"temperature": 1, "top_p": 1} | options)
    [found] = narrowed(np.pad(np.float32([[0.1, 0.5, 0.3, 0.1]]), ((0, 0), (62, 62))), options)
    assert found[62:66] / found.sum() == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("inputs", "options", "message"),
    [([3], {}, "takes text"), ("a" * 1_000_001, {}, "limit"), ("\udc80", {}, "Unicode"), ("a", {"topk": 1}, "top_k")],
    ids=["number", "long", "surrogate", "option"],
)
def test_a_bad_request_is_explained(model, inputs, options, message):
    with pytest.raises(InputError, match=message):
        Predictor(model).predict(inputs, **options)


def test_a_saved_model_has_no_pickle_and_scores_the_same_on_the_cpu(model, prose, tmp_path):
    model.save(tmp_path / "model")
    files = [path for path in (tmp_path / "model").rglob("*") if path.is_file()]
    assert {path.suffix for path in files} == {".json", ".parquet", ".safetensors"}
    loaded, text = load_model(tmp_path / "model"), prose(20, seed=5)
    assert loaded.evaluate(text).scores("model") == pytest.approx(model.evaluate(text).scores("model"), rel=1e-3)


def test_a_newer_or_damaged_model_is_refused_by_name(model, tmp_path):
    model.save(folder := tmp_path / "model")
    (folder / "members/network/network.safetensors").write_bytes(b"cut")
    with pytest.raises(InputError, match="damaged"):
        load_model(folder)
    (folder / "seqflow.json").write_text(f'{{"format": {FORMAT + 1}, "job": "lm"}}', encoding="utf-8")
    with pytest.raises(InputError, match=f"format {FORMAT + 1}"):
        load_model(folder)


@pytest.fixture
def ngram_model(prose, tmp_path):
    usual = {"use": "baseline", "tokens": "word", "order": 3, "min_frequency": 1}
    return lambda text, **settings: fit_on(tmp_path, text, prose(5, seed=99), **usual | settings)


def contest(challenger, champion, valid, metric):
    return challenger.contest(champion, valid, metric)


def test_a_smaller_vocabulary_wins_on_perplexity_but_not_on_bits_a_character(ngram_model, prose):
    full, cut = (ngram_model(prose(300), max_vocabulary=size).evaluate(prose(50, 1)) for size in (None, 12))
    assert cut.cost("perplexity") < full.cost("perplexity")
    assert cut.cost("bits_per_character") > full.cost("bits_per_character")


def test_only_a_better_model_wins_a_contest(ngram_model, prose):
    weak, strong, valid = ngram_model(prose(300), order=1), ngram_model(prose(300)), prose(50, 1)
    outcomes = [contest(*pair, valid, "loss").promote for pair in ((strong, weak), (weak, strong), (strong, strong))]
    assert outcomes == [True, False, False]


def test_a_champion_gains_nothing_from_having_learnt_the_validation_text(ngram_model, prose):
    learnt, fresh = prose(100, 1), prose(10, 2)
    champion, challenger = ngram_model(learnt * 5, order=6), ngram_model(prose(300), order=6)
    assert champion.evaluate(learnt + fresh).cost("loss") < challenger.evaluate(learnt + fresh).cost("loss")
    assert contest(challenger, champion, learnt + fresh, "bits_per_character").promote
    assert "no fair comparison" in contest(challenger, champion, learnt, "bits_per_character").reason


def test_models_that_do_not_compare_move_nothing(ngram_model, prose):
    champion, valid = ngram_model(prose(300), tokens="char", order=1), prose(50, 1)
    assert contest(ngram_model(prose(300)), champion, valid, "bits_per_character").promote
    assert "another vocabulary" in ngram_model(prose(300)).incompatibility(champion, "perplexity")
    assert "another cleaning" in ngram_model(prose(300), clean="letters").incompatibility(champion, "loss")


def test_tokens_are_worked_out_from_the_text(prose):
    texts = [prose(1000), prose(10), "山羊中午在树林里散步。\n" * 3000, "the <unk> fell N %\n" * 3000]
    assert [suitable_tokens(text)[0] for text in texts] == ["bpe", "char", "char", "whitespace"]


KINDS = [{"tokens": kind, "lines": lines} for kind in ("char", "bpe", "word", "whitespace") for lines in (False, True)]
LINES = ["The baker mends old nets.", "", "  ", " Zoë  sings;\tloudly ", "=1+1", "e\u0301\x01 字", "unheard-of words"]


@pytest.mark.parametrize("settings", [*KINDS, {"tokens": "word", "clean": "letters"}], ids=str)
def test_lines_scored_together_equal_a_plain_loop_in_every_kind_of_output(prose, tmp_path, settings):
    model = fit_on(tmp_path, prose(200), prose(30, 1), use="baseline", **settings)
    tokenizer, predictor = model.tokenizer, Predictor(model)
    for texts in (LINES, [*LINES, "two\nlines", "last"]):
        for text, found in zip(texts, predictor.predict(texts, score=True), strict=True):
            cleaned = clean(text + "\n" * tokenizer.cleaning.lines, tokenizer.cleaning)[0]
            if len(tokenizer.encode(cleaned)):
                expected = model.evaluate(cleaned).scores("model")
                assert [found[name] for name in ("perplexity", "bits_per_character")] == pytest.approx(
                    [expected["perplexity"], expected["bits_per_character"]]
                )
            else:
                assert (found["tokens"], found["perplexity"]) == (0, None)
    for suffix, read in ((".csv", pd.read_csv), (".parquet", pd.read_parquet)):
        write_answers(*predictor.stream([], score=True)[::-1], tmp_path / f"none{suffix}", as_json=False, alone=False)
        assert read(tmp_path / f"none{suffix}").shape == (0, 5)
        inputs, answers = predictor.stream(LINES, score=True)
        write_answers(answers, inputs, path := tmp_path / f"scores{suffix}", as_json=False, alone=False)
        expected = pd.DataFrame(predictor.predict(LINES, score=True))
        pd.testing.assert_frame_equal(read(path).iloc[:, 1:], expected.iloc[:, 1:])
        assert read(path)["text"][4] == "'" * (suffix == ".csv") + "=1+1"


@pytest.mark.parametrize("settings", KINDS, ids=str)
def test_next_words_are_whole_and_as_likely_as_in_the_text(prose, tmp_path, settings):
    predictor = Predictor(fit_on(tmp_path, prose(3000), prose(30, 1), use="baseline", **settings))
    kinds = {
        "old",
        "green",
        "heavy",
        "wet",
        "small",
        "borrowed",
        "broken",
    }  # five characters cannot tell "new" from "near"
    for prompt in ("The baker paints", "The baker paints "):
        [found] = predictor.predict(prompt, next=10)
        chances = [word["probability"] for word in found["next"]]
        assert {word["text"] for word in found["next"][:8]} >= kinds and chances == sorted(chances, reverse=True)
        assert 0.85 < sum(chances[:8]) <= 1 and min(chances[:8]) > 0.03


def test_a_blend_suggests_words_and_writes_for_many_prompts_as_for_one(model):
    predictor, prompts = Predictor(model), ["The baker", "", "Tom Marmalade sells old nets. Tom"]
    assert predictor.predict(prompts[2], next=3)[0]["next"][0]["text"].isalpha()
    assert predictor.predict(prompts, temperature=0, length=8) == [
        predictor.predict(one, temperature=0, length=8)[0] for one in prompts
    ]


def test_pruning_reports_its_cost_and_an_order_that_kenlm_lacks_is_refused(prose, saved, tmp_path):
    found = fit("lm", saved(prose(400)), tmp_path, use="baseline", prune=(0, 0, 1), tokens="word").evaluate()["pruning"]
    before, after = found["before"]["ngrams"], found["after"]["ngrams"]
    assert after[:2] == before[:2] and after[4] < before[4] / 2 and found["after"]["perplexity"] > 1
    with pytest.raises(InputError, match="never falls"):
        fit("lm", saved(prose(400)), tmp_path, prune=(0, 2, 1))
    with pytest.raises(InputError, match="order 2 to 6"):
        fit("lm", saved(prose(400)), tmp_path, use="baseline", order=1).model.exports[".arpa"](tmp_path / "a.arpa")
