"""Reading what earlier releases stored. The stored files are never changed.

A format 1 model had a `baseline` and a `network`, in files of each job's own choosing. A format 2 forecaster had
symmetric intervals. So this is the one place in shared code that names jobs.
"""

import json
import os
import re
import shutil
from pathlib import Path
from typing import Any

from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from seqflow.base.files import read_json, write_json
from seqflow.core.model import FORMAT, MANIFEST


def migrated(old: Path, new: Path) -> Path:
    """Write the model in `old` to `new`, in today's format."""
    shutil.copytree(old, new, copy_function=shutil.copyfile)
    for folder, _, _ in os.walk(new):
        Path(folder).chmod(0o700)  # the original may be read-only
    if read_json(new / MANIFEST)["format"] == 1:
        _from_format_1(new)
    if (manifest := read_json(new / MANIFEST))["job"] == "forecaster":
        _forecaster_from_format_2(new)
    write_json(new / MANIFEST, manifest | {"format": FORMAT})
    return new


def needs_migration(manifest: dict[str, Any]) -> bool:
    return bool(manifest["format"] == 1 or (manifest["format"] == 2 and manifest["job"] == "forecaster"))


def _from_format_1(new: Path) -> None:
    manifest = read_json(new / MANIFEST)
    steps = {"lm": _language_model, "classifier": _classifier, "forecaster": _forecaster, "translator": _translator}
    _move(new, "network.safetensors", "network/network.safetensors")
    order, weights, baseline = steps[manifest["job"]](new)
    members = [name for name in order if (new / "members" / name).is_dir()]
    about = {"format": 2, "members": members, "weights": weights, "baseline": baseline if baseline in members else None}
    write_json(new / MANIFEST, manifest | about)


def was_rolled_back(version: int, promotion: str) -> bool:
    """0.2.0 had no pins. Its manual promised that a rollback stays, and only this tag shows one."""
    return any(int(replaced) > version for replaced in re.findall(r"by hand .*?in place of version (\d+)", promotion))


Layout = tuple[list[str], dict[str, float], str]
"""The members that it may have, their weights, and the baseline."""


def _place(folder: Path, name: str) -> Path:
    (path := folder / "members" / name).parent.mkdir(parents=True, exist_ok=True)
    return path


def _record(path: Path) -> Any:
    with safe_open(path, "np") as file:
        return json.loads(file.metadata()["record"])


def _move(folder: Path, old: str, new: str) -> None:
    if (folder / old).exists():
        (folder / old).rename(_place(folder, new))


def _language_model(folder: Path) -> Layout:
    _move(folder, "kneser-ney", "kneser_ney/tables")
    members, uses = ["kneser_ney", "network", "cache"], read_json(folder / "members.json")["uses"]
    if uses == "blend":  # its gate gives the shares, whose means were not recorded
        _place(folder, "cache").mkdir()
        return members, dict.fromkeys(members, 1 / 3), "kneser_ney"
    return members, {uses.replace("baseline", "kneser_ney"): 1.0}, "kneser_ney"


def _classifier(folder: Path) -> Layout:
    def renamed(by_member: dict[str, Any]) -> dict[str, Any]:
        return {name.replace("baseline", "ngrams"): value for name, value in by_member.items()}

    _move(folder, "baseline.safetensors", "ngrams/ngrams.safetensors")
    save_file(renamed(load_file(folder / "memory.safetensors")), folder / "out_of_fold.safetensors")
    about = read_json(folder / "classifier.json")
    rule = about.pop("deciding")
    blends = {name: blend | {"weights": renamed(blend["weights"])} for name, blend in rule["blends"].items()}
    blends = renamed({"model": blends[rule.pop("uses")]} | {name: blends[name] for name in blends.keys() - {"blend"}})
    write_json(folder / "classifier.json", about | rule | {"blends": blends})
    sizes = {name: weight / blends[name]["weights"][name] for name, weight in blends["model"]["weights"].items()}
    return ["ngrams", "network"], {name: size / sum(sizes.values()) for name, size in sizes.items()}, "ngrams"


def _forecaster(folder: Path) -> Layout:
    about, tensors = read_json(folder / "forecaster.json"), load_file(folder / "members.safetensors")
    if "blend" not in about:
        raise ValueError("it is one stage's part of a forecaster, not the model that the run published")
    blend, lineage = about.pop("blend"), about["lineage"]
    save_file({"weights": tensors.pop("ridge")}, _place(folder, "ridge/ridge.safetensors"))
    if shape := _record(folder / "members.safetensors").get("shape"):
        save_file(tensors, _place(folder, "network/network.safetensors"), {"record": json.dumps(shape)})
    method = min(("last value", "moving average", "seasonal naive"), key=blend["validation"].__getitem__)
    write_json(_place(folder, "naive/naive.json"), {"method": method})
    # The recipe lacked how the table was read. These were stored as they were given, but for what the data settled.
    reading = {name: about["layout"]["reading"][name] for name in ("missing", "unreadable", "repeats", "frequency")}
    recipe = reading | {"absent": "missing"} if about["layout"]["reading"]["absent"] == "missing" else reading
    about["lineage"] = {name: lineage[name] for name in ("data", "inputs", "split", "costs")}
    about["lineage"] |= {"recipe": recipe | lineage["recipe"], "points": 0}
    widths = blend["widths"] | {"naive": blend["widths"][method]}
    write_json(folder / "forecaster.json", about | {"widths": widths, "validation": blend["validation"]})
    weights = {"naive" if name == method else name: weight for name, weight in blend["weights"].items()}
    return ["naive", "ridge", "network"], weights, "ridge" if blend["baseline"] == "ridge" else "naive"


def _forecaster_from_format_2(folder: Path) -> None:
    """Its widths become normal distributions with the same intervals."""
    from scipy.special import ndtri

    from seqflow.jobs.forecaster.intervals import FEATURES, LEVELS
    from seqflow.jobs.forecaster.known_ranges import ranges_of
    from seqflow.jobs.forecaster.panel import Panel

    about = read_json(folder / "forecaster.json")
    lineage, level = about["lineage"], about["lineage"]["recipe"]["level"]
    normal = {"slopes": [0] * FEATURES, "noises": [0], "tails": [(1 - level) / 2, (1 + level) / 2]}
    normal["tables"] = [(ndtri(LEVELS) / ndtri((1 + level) / 2)).tolist()]
    about["intervals"] = {
        name: {"lag": 1, "kinds": [normal | {"growth": own} for own in widths]}
        for name, widths in about.pop("widths").items()
    }
    about["intervals"]["published"] = about["intervals"]["model"]
    lineage["recipe"] |= {"holidays": None, "pretrained": "none"}
    lineage["costs"] |= {"mae_bias": 0, "mase_bias": 0}
    # It kept too little of its inputs to know their range, so only a change of unit is refused.
    ranges = [
        [low / 2 if low > 0 else low - 1e9, high * 2 if low > 0 else high + 1e9]
        for low, high in ranges_of(Panel.load(folder / "recent.parquet"))
    ]
    write_json(folder / "forecaster.json", about | {"ranges": ranges, "tested_steps": about["frame"]["horizon"]})
    save_file({}, folder / "ahead.safetensors")


def _translator(folder: Path) -> Layout:
    _move(folder, "baseline.json", "word_by_word/words.json")
    for name in ("tokenizer.json", "vocabulary.parquet"):
        _move(folder, name, f"network/{name}")
    if (path := folder / "members" / "network" / "network.safetensors").exists():
        write_json(path.with_name("decoding.json"), {key: own for key, own in _record(path).items() if key != "shape"})
        save_file(
            {name: own.copy() for name, own in load_file(path).items()},
            path,
            {"record": json.dumps(_record(path)["shape"])},
        )
    (folder / "memory.safetensors").rename(folder / "seen.safetensors")
    uses = (about := read_json(folder / "translator.json")).pop("uses")
    write_json(folder / "translator.json", about)
    return ["word_by_word", "network"], {uses.replace("baseline", "word_by_word"): 1.0}, "word_by_word"
