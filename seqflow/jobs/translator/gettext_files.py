"""gettext's PO files, through polib."""

import gettext
import re
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Self

import polib

from seqflow.base.errors import InputError
from seqflow.jobs.translator.bilingual import Bilingual, Unit
from seqflow.sources.text import Document

_UTF_8 = "text/plain; charset=UTF-8"
_PLURAL_RULE = re.compile(r"nplurals\s*=\s*([1-9]).*plural\s*=([^;]+)")


def _for_polib(content: bytes) -> bytes:
    """It would double the backslash of an escape such as \\033, and drop an obsolete entry's previous source."""
    hidden = re.sub(rb"\\(.)", lambda found: found[0] if found[1] in b'\\"nrtvbf' else b"\x01" + found[1], content)
    return re.sub(rb"(?m)^#~\|", b"#|", hidden)


class Po(Bilingual):
    @classmethod
    def read(cls, document: Document, source: str | None, target: str | None) -> Self:
        # Given text, polib would take it for a path if it could be one, and split it at any kind of line break.
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "messages.po")).write_bytes(_for_polib(document.read()))
            try:
                catalogue = polib.pofile(str(path))
            except (OSError, ValueError) as error:
                cause = str(error).replace(f" {path}", "")
                raise InputError(f"{document.name} is not a sound PO file: {cause}. Check it with msgfmt.") from None
        forms = catalogue.metadata.get("Plural-Forms", "")
        return cls(
            catalogue,
            catalogue.metadata.get("X-Source-Language"),
            catalogue.metadata.get("Language") or None,
            forms if _PLURAL_RULE.search(forms) else None,
        )

    @classmethod
    def of_sources(cls, units: list[Unit], source: str | None, target: str | None) -> Self:
        catalogue = polib.POFile()
        catalogue.metadata = {"Language": target or "", "MIME-Version": "1.0", "Content-Transfer-Encoding": "8bit"}
        for text, context in dict.fromkeys((unit.source, unit.context) for unit in units):
            catalogue.append(polib.POEntry(msgid=text, msgctxt=context or None))
        return cls(catalogue, source, target)

    def units(self) -> list[Unit]:
        """A plural has one for each form. An entry that awaits review is neither learnt from nor filled."""
        units, (forms, singular) = [], self._plural_forms()
        for entry in (entry for entry in self.tree if entry.msgid.strip() and not entry.obsolete):
            context = entry.msgctxt or ""
            own: list[tuple[str, str, int | None]] = [(entry.msgid, entry.msgstr, None)]
            if entry.msgid_plural:
                sources = (
                    entry.msgid if form == singular else entry.msgid_plural
                    for form in range(forms or len(entry.msgstr_plural))
                )
                own = [(source, entry.msgstr_plural.get(form, ""), form) for form, source in enumerate(sources)]
            for source, target, form in own:
                with_form = context if form is None else f"{context} form {form}"
                units.append(Unit(source, "" if entry.fuzzy else target, with_form, not target, (entry, form)))
        return units

    def _plural_forms(self) -> tuple[int, int | None]:
        """How many there are, or 0 if the header does not say; and which is for one thing."""
        if rule := _PLURAL_RULE.search(self.plural_forms or ""):
            with suppress(ValueError, ArithmeticError):
                return int(rule[1]), gettext.c2py(rule[2].strip())(1) if int(rule[1]) > 1 else None
        return 0, 0

    def fill(self, unit: Unit, translation: str) -> None:
        entry, form = unit.place
        if form is None:
            entry.msgstr = translation
        else:
            entry.msgstr_plural[form] = translation
        entry.flags = entry.flags if entry.fuzzy else ["fuzzy", *entry.flags]

    def save(self, path: Path) -> None:
        self.tree.metadata["Content-Type"], self.tree.encoding = _UTF_8, "utf-8"
        if self.target_language:
            self.tree.metadata["Language"] = self.target_language
        if self.plural_forms and any(entry.msgid_plural for entry in self.tree):
            self.tree.metadata["Plural-Forms"] = self.plural_forms
        path.write_bytes(str(self.tree).replace("\x01", "\\").encode())
