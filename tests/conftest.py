import csv
import io
import os
import random
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from string import ascii_lowercase

import pytest
from hypothesis import settings

import seqflow  # noqa: F401  (switches the libraries' telemetry off before a test imports them)

SHARED = Path(__file__).parents[2] / "shared"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def _nothing_of_the_developers(tmp_path_factory):
    """No test may reach the servers, mirror, workspace or weights that the person running it has set."""
    for name in [
        name
        for name in os.environ
        if name.startswith(("SEQFLOW_", "PREFECT_API", "PREFECT_PROFILES", "MLFLOW_TRACKING", "HF_HUB_CACHE"))
    ]:
        del os.environ[name]
    os.environ["SEQFLOW_WORKSPACE"] = str(tmp_path_factory.mktemp("default-workspace"))
    os.environ |= {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path_factory.mktemp("no-weights"))}
    os.environ["PREFECT_HOME"] = str(tmp_path_factory.mktemp("prefect-home"))


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("needs the public data sets and sample inputs in ../shared")
    return SHARED


@pytest.fixture(scope="session")
def prose():
    """Invented sentences with some grammar to learn, and enough variety that few repeat."""

    def write(lines, seed=0):
        choose = random.Random(seed).choice
        people = ["The baker", "A sailor", "My aunt", "The miller", "Our neighbour", "Zoë", "That tailor"]
        deeds = ["paints", "carries", "counts", "mends", "sells", "hides", "finds", "doesn't want"]
        kinds = ["old", "green", "heavy", "wet", "small", "borrowed", "broken", "new"]
        things = ["ropes", "nets", "boxes", "baskets", "kettles", "ladders", "coats", "lamps"]
        places = ["by the river", "at the café", "in town", "near the mill", "on the hill", "at home"]
        times = ["at dawn.", "after dark.", "by noon!", "in May.", "every day.", "when it rains."]
        return "".join(
            f"{choose(people)} {choose(deeds)} {choose(kinds)} {choose(things)} {choose(places)}, {choose(times)}\n"
            for _ in range(lines)
        )

    return write


@pytest.fixture
def saved(tmp_path):
    def save(content, name="text.txt"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def web():
    """A loopback server. `web.replies[path]` lists what successive requests get; the last one repeats.

    A reply is a status, a body, or a body with its headers or its promised length.
    """

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.requests.append(self.path)
            server.login = self.headers.get("Authorization")
            replies = server.replies.get(self.path.partition("?")[0], [404])
            reply = replies.pop(0) if len(replies) > 1 else replies[0]
            if isinstance(reply, int):
                self.send_error(reply)
                return
            body, more = reply if isinstance(reply, tuple) else (reply, {})
            headers = {"Content-Length": len(body)} | (more if isinstance(more, dict) else {"Content-Length": more})
            self.send_response(302 if "Location" in headers else 200)
            for name, value in headers.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.replies, server.requests, server.url = {}, [], f"http://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


@pytest.fixture(scope="session")
def reviews():
    """Invented (text, label) rows. One word in each gives the label away, except in the `noise` share."""

    def write(count, seed=0, noise=0.0, classes=("bad", "good")):
        chance = random.Random(seed)
        telling = [["awful", "poor"], ["superb", "lovely"], ["odd", "puzzling"], ["loud", "noisy"], ["cold", "icy"]]
        things = ["room", "soup", "lamp", "chair", "garden", "ride", "staff", "view", "coffee", "bed", "lift"]
        rows = []
        for _ in range(count):
            index = chance.randrange(len(classes))
            words = [chance.choice(things) for _ in range(4)]
            text = "the {} and {} by the {} were {}, like our {}".format(
                *words[:3], chance.choice(telling[index]), words[3]
            )
            rows.append((text, chance.choice(classes) if chance.random() < noise else classes[index]))
        return rows

    return write


@pytest.fixture(scope="session")
def tiny_encoder(tmp_path_factory, reviews):
    """The folder of an untrained BERT that knows the words of `reviews` whole, and spells out any other."""
    import torch
    from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors
    from transformers import BertConfig, BertModel

    words = sorted({word.strip(",") for text, _ in reviews(500, classes="abcde") for word in text.split()})
    pieces = [
        "[PAD]",
        "[UNK]",
        "[CLS]",
        "[SEP]",
        *words,
        *(mark + own for own in ascii_lowercase for mark in ("", "##")),
    ]
    tokenizer = Tokenizer(models.WordPiece({piece: index for index, piece in enumerate(pieces)}, unk_token="[UNK]"))
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizers.BertNormalizer(), pre_tokenizers.BertPreTokenizer()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    torch.manual_seed(0)
    sizes = {"hidden_size": 48, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2}
    folder = tmp_path_factory.mktemp("weights") / "tiny-bert"
    BertModel(BertConfig(vocab_size=len(pieces), max_position_embeddings=64, **sizes)).save_pretrained(folder)
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder


@pytest.fixture(scope="session")
def tiny_forecaster(tmp_path_factory):
    """The folder of an untrained Chronos-2."""
    import torch
    from chronos.chronos2 import Chronos2Model
    from chronos.chronos2.config import Chronos2CoreConfig

    patches = {"input_patch_size": 16, "input_patch_stride": 16, "output_patch_size": 16, "max_output_patches": 4}
    forecasting = {"context_length": 2048, "quantiles": [level / 10 for level in range(1, 10)], "use_reg_token": True}
    config = Chronos2CoreConfig(d_model=16, d_kv=8, d_ff=32, num_layers=1, num_heads=2, initializer_factor=0.5)
    config.chronos_config, config.chronos_pipeline_class = patches | forecasting, "Chronos2Pipeline"
    torch.manual_seed(0)
    Chronos2Model(config).save_pretrained(folder := tmp_path_factory.mktemp("weights") / "tiny-chronos")
    return folder


@pytest.fixture
def saved_table(saved):
    def save(rows, name="table.csv", header=("text", "label"), encoding="utf-8", **dialect):
        text = io.StringIO()
        csv.writer(text, **dialect).writerows([header, *rows] if header else rows)
        return saved(text.getvalue().encode(encoding), name)

    return save


@pytest.fixture
def command(capsys):
    def run(*words):
        from seqflow.cli import main

        capsys.readouterr()
        main([str(word) for word in words])
        return capsys.readouterr().out

    return run


@pytest.fixture(scope="session")
def _shared_workspace(tmp_path_factory):
    return tmp_path_factory.mktemp("flows")


@pytest.fixture(scope="module")
def flow_workspace(_shared_workspace):
    """One for several modules, since each new one costs the start of a server."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SEQFLOW_WORKSPACE", str(_shared_workspace))
        yield _shared_workspace


@pytest.fixture(scope="session")
def pairs():
    """Invented English and French, in which the adjective changes sides."""

    def write(count, seed=0):
        choose = random.Random(seed).choice
        nouns = {"cat": "chat", "dog": "chien", "king": "roi", "boy": "garçon", "wolf": "loup", "bird": "oiseau"}
        kinds = {"red": "rouge", "sad": "triste", "calm": "calme", "young": "jeune", "rich": "riche"}
        verbs = {"sees": "voit", "follows": "suit", "helps": "aide", "fears": "craint"}
        rows = []
        for _ in range(count):
            kind, one, verb, other, number = (choose(list(words)) for words in (kinds, nouns, verbs, nouns, "2345"))
            french = f"Le {nouns[one]} {kinds[kind]} {verbs[verb]} {number} {nouns[other]}s."
            rows.append((f"The {kind} {one} {verb} {number} {other}s.", french))
        return rows

    return write
