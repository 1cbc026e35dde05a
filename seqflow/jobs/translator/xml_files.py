"""TMX 1.4, and XLIFF 1.2 and 2, through lxml. An inline element reads as a tag in the text, and so is protected."""

import copy
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

from lxml import etree

from seqflow.base.errors import InputError
from seqflow.jobs.translator.bilingual import Bilingual, Unit, base_language
from seqflow.sources.text import Document

_XML = "{http://www.w3.org/XML/1998/namespace}"
_LANGUAGE = f"{_XML}lang"
_NATIVE_CODE = ("bpt", "ept", "it", "ph", "ut")
"""Elements whose content is the original format's markup, and no text."""
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_REVIEW, _XLIFF_2_REVIEW = "x-needs-review", "seqflow:needs-review"


def _parsed(document: Document, root: str) -> Any:
    """No entity is expanded, and nothing is fetched."""
    try:
        tree = etree.fromstring(document.read(), etree.XMLParser(resolve_entities=False, no_network=True))
    except etree.XMLSyntaxError as error:
        raise InputError(f"{document.name} is not sound XML: {error.msg}.") from None
    if etree.QName(tree).localname != root or next(tree.iter(etree.Entity), None) is not None:
        raise InputError(f"{document.name} is not a plain {root.upper()} file. Export it again.")
    return tree


def _pieces(element: Any) -> Iterator[tuple[str, Any, str]]:
    """Its content in order: a text or a tag, the element that a tag is of, and whether it opens, closes or is whole."""
    yield element.text or "", None, "text"
    for child in element:
        if isinstance(child.tag, str):
            name = etree.QName(child).localname
            label = "".join(f' {key}="{child.get(key)}"' for key in ("id", "i", "x") if child.get(key))
            if name in _NATIVE_CODE or not (child.text or len(child)):
                yield f"<{name}{label}/>", child, "whole"
            else:
                yield from [(f"<{name}{label}>", child, "open"), *_pieces(child), (f"</{name}>", child, "close")]
        yield child.tail or "", None, "text"


def _text_of(element: Any) -> str:
    """Without the indentation of a file that was laid out for reading."""
    text = "" if element is None else "".join(piece for piece, *_ in _pieces(element))
    is_laid_out = re.search(r"\n[ \t]", text) and _inherited(element, f"{_XML}space") != "preserve"
    return re.sub(r"\s*\n[ \t]+", " ", text).strip() if is_laid_out else text


def _inherited(element: Any, name: str) -> str | None:
    return next(filter(None, (own.get(name) for own in (element, *element.iterancestors()))), None)


def _segments(element: Any) -> dict[str, Any]:
    return {} if element is None else {mark.get("mid"): mark for mark in element.iterfind(".//{*}mrk[@mtype='seg']")}


def _write_into(target: Any, translation: str, source: Any) -> None:
    """The source's inline elements go where their tags stand, in the source's order, so they nest as they did."""
    tags, open_now = [piece for piece in _pieces(source) if piece[2] != "text"], [target]
    parts = re.split(
        "|".join(re.escape(tag) for tag, *_ in tags) or "(?!)", _NOT_IN_XML.sub("", translation), maxsplit=len(tags)
    )
    target[:], target.text = [], parts[0]
    for (_, element, role), text in zip(tags, parts[1:] + [""] * len(tags), strict=False):
        if role == "open":
            open_now.append(etree.SubElement(open_now[-1], element.tag, element.attrib))
            open_now[-1].text = text
            continue
        if role == "whole":
            open_now[-1].append(copy.deepcopy(element))
        (open_now.pop() if role == "close" else open_now[-1][-1]).tail = text


def _add_after(sibling: Any, name: str) -> Any:
    """Laid out as that one is."""
    before = sibling.getparent().text if sibling.getprevious() is None else sibling.getprevious().tail
    added, tail = sibling.makeelement(etree.QName(etree.QName(sibling).namespace, name)), sibling.tail
    sibling.addnext(added)
    sibling.tail, added.tail = before, tail
    return added


class _Xml(Bilingual):
    def save(self, path: Path) -> None:
        self.tree.getroottree().write(str(path), encoding="utf-8", xml_declaration=True)


class Tmx(_Xml):
    @classmethod
    def read(cls, document: Document, source: str | None, target: str | None) -> Self:
        tree = _parsed(document, "tmx")
        languages = list(Counter(map(_language_of, tree.iter("{*}tuv"))))
        declared = next((header.get("srclang") for header in tree.iter("{*}header")), None)
        source = _among(source, languages) or _among(
            declared, [own for own in languages if own != _among(target, languages)]
        )
        source = source or next((own for own in languages if own != _among(target, languages)), None)
        others = [own for own in languages if own != source]
        if not target and len(others) > 1:
            raise InputError(
                f"{document.name} has several languages: {', '.join(languages)}. Name two with --source and --target."
            )
        return cls(tree, source, _among(target, others) or target or next(iter(others), None))

    @classmethod
    def of_sources(cls, units: list[Unit], source: str | None, target: str | None) -> Self:
        from seqflow import __version__

        tree, source = etree.Element("tmx", version="1.4"), source or "und"
        about = {"creationtool": "seqflow", "creationtoolversion": __version__, "segtype": "sentence", "o-tmf": "none"}
        etree.SubElement(tree, "header", about, adminlang="en", srclang=source, datatype="plaintext")
        body = etree.SubElement(tree, "body")
        for unit in units:
            variant = etree.SubElement(etree.SubElement(body, "tu"), "tuv", {_LANGUAGE: source})
            etree.SubElement(variant, "seg").text = _NOT_IN_XML.sub("", unit.source)
        etree.indent(tree)
        return cls(tree, source, target)

    def units(self) -> list[Unit]:
        units = []
        for unit in self.tree.iter("{*}tu"):
            variants = {_language_of(variant): variant for variant in unit.iter("{*}tuv")}
            source, target = (variants.get(code or "") for code in (self.source_language, self.target_language))
            if source is not None and (text := _text_of(source.find("{*}seg"))).strip():
                found = "" if target is None else _text_of(target.find("{*}seg"))
                is_draft = target is not None and target.find(f"{{*}}prop[@type='{_REVIEW}']") is not None
                units.append(Unit(text, "" if is_draft else found, "", not found.strip(), (source, target)))
        return units

    def fill(self, unit: Unit, translation: str) -> None:
        source, target = unit.place
        target = _add_after(source, "tuv") if target is None else target
        target.set(_LANGUAGE, self.target_language or "x-target")
        segment = source.find("{*}seg")
        target[:] = [child for child in target if child.tag != segment.tag]
        etree.SubElement(target, etree.QName(etree.QName(segment).namespace, "prop"), type=_REVIEW).text = "true"
        _write_into(etree.SubElement(target, segment.tag), translation, segment)


def _language_of(variant: Any) -> str:
    return str(variant.get(_LANGUAGE) or variant.get("lang") or "").lower()


def _among(wanted: str | None, languages: list[str]) -> str | None:
    """fr finds fr-FR, if there is no plain fr."""
    alike = [own for own in languages if base_language(wanted) and base_language(own) == base_language(wanted)]
    return plain if (plain := (wanted or "").lower().replace("_", "-")) in languages else next(iter(alike), None)


class Xliff(_Xml):
    @classmethod
    def read(cls, document: Document, source: str | None, target: str | None) -> Self:
        tree = _parsed(document, "xliff")
        files = list(tree.iter("{*}file"))
        if len(targets := {file.get("target-language") for file in files} - {None}) > 1:
            raise InputError(f"{document.name} has several target languages: {', '.join(sorted(targets))}. Split it.")
        source = tree.get("srcLang") or next((file.get("source-language") for file in files), None)
        return cls(tree, source, tree.get("trgLang") or next(iter(targets), None))

    @classmethod
    def of_sources(cls, units: list[Unit], source: str | None, target: str | None) -> Self:
        space = "urn:oasis:names:tc:xliff:document:1.2"
        tree = etree.Element(f"{{{space}}}xliff", version="1.2", nsmap={None: space})
        about = {"original": "text", "datatype": "plaintext", "source-language": source or "und"}
        body = etree.SubElement(etree.SubElement(tree, f"{{{space}}}file", about), f"{{{space}}}body")
        for number, unit in enumerate(units, start=1):
            entry = etree.SubElement(body, f"{{{space}}}trans-unit", id=str(number))
            etree.SubElement(entry, f"{{{space}}}source").text = _NOT_IN_XML.sub("", unit.source)
        etree.indent(tree)
        return cls(tree, source, target)

    def units(self) -> list[Unit]:
        """A source that is marked as several segments has a unit for each."""
        units = []
        for entry in self.tree.iter("{*}trans-unit", "{*}segment"):
            target, sources = entry.find("{*}target"), _segments(entry.find("{*}seg-source"))
            state = entry.get("state") or ("" if target is None else target.get("state", ""))
            if not sources or (_text_of(target).strip() and not _segments(target)):
                sources = {"": entry.find("{*}source")}
            for number, source in sources.items() if _inherited(entry, "translate") != "no" else ():
                text, found = _text_of(source), _text_of(_segments(target).get(number) if number else target)
                # Some tools start a target as a copy of its source.
                is_open = not found.strip() or (state in ("new", "needs-translation", "initial") and found == text)
                is_draft = is_open or state.startswith(("new", "needs-")) or entry.get("subState") == _XLIFF_2_REVIEW
                units += [Unit(text, "" if is_draft else found, "", is_open, (entry, source, number))] * bool(
                    text.strip()
                )
        return units

    def fill(self, unit: Unit, translation: str) -> None:
        entry, source, number = unit.place
        if (target := entry.find("{*}target")) is None:
            target = _add_after(next(entry.iterchildren("{*}seg-source"), source), "target")
        if number and not _segments(target):
            target.extend(map(copy.deepcopy, entry.find("{*}seg-source")))
        if number and number not in _segments(target):
            target.append(copy.deepcopy(source))
        _write_into(_segments(target)[number] if number else target, translation, source)
        if etree.QName(entry).localname == "segment":
            entry.attrib.update({"state": "translated", "subState": _XLIFF_2_REVIEW})
            self.tree.set("trgLang", self.target_language or "und")
        else:
            target.set("state", "needs-review-translation")
            for file in entry.iterancestors("{*}file") if self.target_language else ():
                file.set("target-language", self.target_language)
