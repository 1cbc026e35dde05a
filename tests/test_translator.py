"""The translator, without Prefect or MLflow."""

import itertools
import json

import pandas as pd
import pytest
import sacrebleu
import torch
from fitting import fit, reopened
from torch.nn import functional

from seqflow.base.devices import present_devices
from seqflow.base.errors import InputError
from seqflow.jobs.translator.config import Filtering, PairColumns
from seqflow.jobs.translator.data import clean_pairs, read_pairs, split_pairs
from seqflow.jobs.translator.findings import findings
from seqflow.jobs.translator.lstm import EncoderDecoder, Shape
from seqflow.jobs.translator.members.word_by_word import WordByWord
from seqflow.jobs.translator.scores import Scorer, bleu_tokenizer
from seqflow.jobs.translator.search import beam_search
from seqflow.nn.softmax import IGNORED, smoothed_loss
from seqflow.serving.predictor import Predictor
from seqflow.text.vocabulary import BOS, EOS, PAD

NETWORKS = list(itertools.product(["stacked", "textbook"], [True, False]))
HEADER = ("English", "French")


def tiny(decoder, attends, outputs=7):
    torch.manual_seed(0)
    network = EncoderDecoder(Shape(20, outputs, decoder, attends, embedding=8, width=12, layers=2, dropout=0.3))
    for weights in network.parameters():
        weights.data += torch.randn_like(weights) / 3
    return network.eval()


@torch.no_grad()
def log_probabilities(network, source, written):
    """Of each next token, with the whole target fed at once."""
    memory, state = network.encode(torch.tensor(source)[:, None])
    features = network.decode(network.embed(torch.tensor([BOS, *written])[:, None]), state, memory).features
    return network.logits(features)[:, 0].log_softmax(1)


def search(network, sources, limit, width, penalty=1.0):
    padded = torch.nn.utils.rnn.pad_sequence(list(map(torch.tensor, sources)), padding_value=PAD)
    return beam_search(network, padded, torch.tensor([limit] * len(sources)), width, penalty)


@pytest.mark.parametrize(("decoder", "attends"), NETWORKS)
@pytest.mark.parametrize("penalty", [0, 1])
def test_a_wide_beam_equals_exhaustive_search(decoder, attends, penalty):
    network, source, scores = tiny(decoder, attends), [9, 12, 5, EOS], {}
    for ids in (ids for length in (1, 2, 3) for ids in itertools.product([4, 5, 6], repeat=length)):
        total = log_probabilities(network, source, ids)[range(len(ids) + 1), [*ids, EOS]].sum()
        scores[ids] = float(total) / (len(ids) + 1) ** penalty
    [found] = search(network, [source], limit=3, width=60, penalty=penalty)
    assert [tuple(one.ids) for one in found] == sorted(scores, key=scores.get, reverse=True)
    assert [one.score for one in found] == pytest.approx(sorted(scores.values(), reverse=True), abs=1e-4)


@pytest.mark.parametrize(("decoder", "attends"), NETWORKS)
def test_width_one_is_greedy_and_a_batch_changes_nothing(decoder, attends):
    network = tiny(decoder, attends, outputs=9)
    sources = [[*torch.randint(4, 20, (length,)).tolist(), EOS] for length in (1, 9, 4, 2, 6, 6)]
    for source, [found] in zip(sources, search(network, sources, 8, width=1), strict=True):
        written = []
        while len(written) < 8 and EOS not in written:
            first = EOS + (not written)
            written.append(first + int(log_probabilities(network, source, written)[-1, first:].argmax()))
        assert found.ids == [token for token in written if token != EOS]
    for source, in_batch in zip(sources, search(network, sources, 8, width=4), strict=True):
        [alone] = search(network, [source], 8, width=4)
        assert [one.ids for one in alone] == [one.ids for one in in_batch]


def test_the_fused_loss_has_the_gradient_of_label_smoothing():
    logits, targets = torch.randn(6, 11, requires_grad=True), torch.tensor([3, 0, 10, IGNORED, 3, IGNORED])
    loss = smoothed_loss(logits, targets, 0.1)
    plain = functional.cross_entropy(logits, targets, ignore_index=IGNORED, label_smoothing=0.1)
    torch.testing.assert_close(torch.autograd.grad(2 * loss, logits), torch.autograd.grad(2 * plain, logits))
    torch.testing.assert_close(loss, functional.cross_entropy(logits, targets, ignore_index=IGNORED))


@pytest.mark.parametrize(
    ("tokenizer", "references", "found"),
    [
        ("13a", ["Le chat dort sur le lit.", "Il pleut, dit-elle."], ["le chat dort sur le sol.", "Il pleut."]),
        ("zh", ["猫在床上睡觉。", "她说下雨了。"], ["猫在床上玩。", "下雨了。"]),
        ("char", ["猫はベッドで寝ています。", "雨が降っています。"], ["猫はベッドで遊ぶ。", "雨です。"]),
    ],
)
def test_scores_are_sacrebleus(tokenizer, references, found):
    assert bleu_tokenizer(references) == tokenizer
    scorer = Scorer(references, tokenizer)
    assert scorer.scores(scorer.counts(found).sum(0)) == pytest.approx(
        {
            "bleu": sacrebleu.corpus_bleu(found, [references], tokenize=tokenizer).score,
            "bleu_lowercase": sacrebleu.corpus_bleu(found, [references], tokenize=tokenizer, lowercase=True).score,
            "chrf": sacrebleu.corpus_chrf(found, [references]).score,
        }
    )


def test_the_baseline_learns_words_and_copies_the_rest(pairs):
    baseline = WordByWord.aligned(*map(list, zip(*pairs(400), strict=True)))
    assert baseline.translate("The sad king fears Zoë.") == "Le triste roi craint Zoë."


@pytest.fixture(scope="module")
def trained(pairs, tmp_path_factory):
    folder = tmp_path_factory.mktemp("translator")
    pd.DataFrame(pairs(900), columns=HEADER).to_csv(folder / "pairs.csv", index=False)
    fitted = fit("translator", folder / "pairs.csv", folder, width=48, epochs=12)
    return reopened(fitted.model, folder), fitted.data


def test_it_learns_order_case_and_punctuation(trained):
    model, test = trained[0], trained[1].held_out("test")
    evaluation = model.evaluate(test)
    assert evaluation.scores("model")["bleu"] > 95 > 60 > evaluation.scores("baseline")["bleu"]
    assert json.dumps(findings(model, trained[1], test, evaluation), allow_nan=False)


def test_order_and_blank_lines_are_kept_and_a_long_input_is_not_cut(trained, pairs, capsys):
    sources, targets = zip(*pairs(12, seed=5), strict=True)
    answers = Predictor(trained[0]).predict([sources[0], "", " ".join(sources), "  ", sources[1], "cat " * 200, "猫"])
    texts = [answer["translation"] for answer in answers]
    assert texts[:5] == [targets[0], "", " ".join(targets), "", targets[1]]
    assert len(texts[5]) > 200 and "<unk>" not in texts[6]
    assert "piece by piece: 2" in capsys.readouterr().err


def test_alternatives_are_distinct_and_attention_is_a_distribution(trained):
    [answer] = Predictor(trained[0]).predict("The red cat sees 3 dogs.", n_best=4, explain=True)
    texts, scores = zip(*answer["alternatives"], strict=True)
    assert texts[0] == answer["translation"] and len(set(texts)) == len(texts) > 1
    assert list(scores) == sorted(scores, reverse=True)
    [attention] = answer["attention"]
    assert [sum(row) for row in attention["weights"]] == pytest.approx([1] * len(attention["target"]), abs=0.02)


@pytest.mark.parametrize("device", present_devices())
@pytest.mark.parametrize(
    "settings",
    [
        {"tokens": "char", "teacher_forcing": "fixed"},
        {"attention": "none"},
        {"preset": "textbook", "learning_rate": 0.01},
        {"preset": "textbook", "attention": "none", "learning_rate": 0.01},
    ],
)
def test_every_variant_learns_on_each_device(pairs, saved_table, tmp_path, settings, device):
    small = {"width": 24, "embedding": 24, "epochs": 4, "batch_tokens": 256, "use": "network", "dropout": 0.1}
    path = saved_table(pairs(300), header=HEADER)
    model = fit("translator", path, tmp_path, device=device, **small | settings).model
    [answer] = Predictor(reopened(model, tmp_path)).predict("The red cat sees 3 dogs.")
    assert answer["translation"].startswith("Le ")


def test_sample_pairs(shared):
    folder = shared / "inputs" / "pairs"
    rows = read_pairs([folder / "line_separators.en"], [folder / "line_separators.de"], PairColumns())[0]
    assert (len(rows), *rows.iloc[44, :2]) == (90, "The dog sees the train.", "Der Hund sieht den Zug.")
    with pytest.raises(InputError, match=r"unequal.en has 80 lines and .*unequal.de has 78"):
        read_pairs([folder / "unequal.en"], [folder / "unequal.de"], PairColumns())
    rows = read_pairs([folder / "attribution_column.tsv"], None, PairColumns())[0]
    assert (len(rows), *rows.iloc[0, :2]) == (84, "The cat seeks the bell.", "Die Katze sucht die Glocke.")


def test_unfit_pairs_are_counted_and_a_test_file_is_kept_whole(pairs, saved_table):
    unfit = [("A cat.", ""), ("word " * 200, "mot " * 200), ("Hi.", "Une phrase qui ne traduit rien du tout. " * 3)]
    files = {split: [saved_table([*pairs(50), *unfit], f"{split}.csv", HEADER)] for split in ("train", "test")}
    rows, metadata = clean_pairs(files, PairColumns(), Filtering())
    assert (metadata["rows"], metadata["dropped"]) == (
        50,
        {"an empty side": 1, "too long": 1, "lengths do not match": 1},
    )
    assert (split_pairs(rows, None)["split"] == "test").sum() == 53


def test_a_source_keeps_its_side_with_all_its_translations_as_data_grows(pairs, saved_table):
    def sides(rows):
        found = split_pairs(
            clean_pairs({"train": [saved_table(rows, header=HEADER)]}, PairColumns(), Filtering())[0], None
        )
        return found.groupby(found["source"].str.lower().str.rstrip(".!"))["split"].agg(set)

    first = pairs(200)
    before = sides(first)
    after = sides(
        [*pairs(300, seed=1), *first, *((source.upper()[:-1] + "!", "Une autre phrase.") for source, _ in first)]
    )
    assert (after[before.index] == before).all() and set(map(len, after)) == {1}


@pytest.mark.parametrize(
    ("header", "arrange", "message"),
    [
        (("id", "Target", "Source"), lambda number, source, target: (number, target, source), None),
        (None, lambda number, source, target: (number, source, target), None),
        (("en", "fr", "de"), lambda number, source, target: (source, target, target), "--source en --target fr"),
        (("en",), lambda number, source, target: (source,), "--target-file"),
    ],
)
def test_columns_are_worked_out_or_asked_for(pairs, saved_table, header, arrange, message):
    path = saved_table([arrange(number, *pair) for number, pair in enumerate(pairs(30))], header=header)
    if message:
        with pytest.raises(InputError, match=message):
            read_pairs([path], None, PairColumns())
    else:
        assert list(read_pairs([path], None, PairColumns())[0][["source", "target"]].itertuples(index=False)) == pairs(
            30
        )


@pytest.mark.parametrize(
    ("name", "top", "row", "like"),
    [
        ("a.csv", "English words/sentences,French words/sentences\n", "{0},{1}\n", None),
        ("a.csv", "target_text,source_text\n", "{1},{0}\n", None),
        ("a.csv", "from,to,text,translation\n", "en,fr,{0},{1}\n", None),
        ("a.tsv", "en\tfr\n", "{0}\t{1}\tCC-BY 2.0\n", None),
        ("a.jsonl", "", '{{"id": 1, "translation": {{"en": "{0}", "fr": "{1}"}}}}\n', None),
        ("a.csv", "reference,en\n", "{1},{0}\n", {"source": "en", "target": "fr"}),
        ("a.tsv", "", "{0}\t{1}\tCC-BY 2.0\n", {"source": "column 2", "target": "column 3"}),
    ],
)
def test_layouts_of_pairs(pairs, saved, name, top, row, like):
    rows = read_pairs([saved(top + "".join(row.format(*pair) for pair in pairs(40)), name)], None, PairColumns(), like)[
        0
    ]
    assert list(zip(rows["source"], rows["target"], strict=True)) == pairs(40)


def test_dialogue_and_glossaries_lose_no_row(saved):
    for rows in (
        ['"Stop, he said.\tStop.', "A b c.\tD e f.", 'Go home."\tRentre.'],
        [*(f"{w}\t{w}e" for w in "abcdefgh"), "question\tquestion", "i\tj"],
    ):
        assert len(read_pairs([saved("\n".join(rows), "a.tsv")], None, PairColumns())[0]) == len(rows)


def test_a_comma_that_could_belong_to_either_side_is_never_guessed_at(trained, pairs, saved):
    text = "en,fr\n" + "".join(f"{source},{target}\n" for source, target in pairs(30))
    with pytest.raises(InputError, match="line 32, has more cells"):
        read_pairs([saved(text + "Yes, I do.,Oui.\n", "a.csv")], None, PairColumns())
    with pytest.raises(InputError, match=r"save the file as \.txt"):
        Predictor(trained[0]).predict(saved("".join(f"Look now, {source}\n" for source, _ in pairs(30)), "b.csv"))
