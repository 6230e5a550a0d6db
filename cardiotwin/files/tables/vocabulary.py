"""The words that people type for a rhythm, a chamber or a point's status. The first of each list is our own."""

import re
from collections.abc import Mapping

from cardiotwin.files.folders import folded
from cardiotwin.files.guard import listing
from cardiotwin.files.recordings.recording import INTRINSIC, PACED, REENTRANT
from cardiotwin.files.tables.table import Table


def _spellings(words: Mapping[str, str]) -> dict[str, str]:
    return {word: meaning for meaning, others in words.items() for word in (meaning, *others.split())}


# A paced atrium reaches the ventricles as a sinus beat does, and an ectopic beat spreads as a paced one does.
RHYTHM_WORDS = _spellings(
    {
        PACED: "pace pacing pacemap stimulated vp vpaced vpacing ventricularpacing rvp rvpaced rvpacing lvp lvpaced "
        "lvpacing biv bivp bivpaced bivpacing biventricular crt pvc ectopic",
        INTRINSIC: "sinus sr nsr sinusrhythm normalsinusrhythm native spontaneous unpaced conducted lbbb rbbb af "
        "ap apaced apacing atrialpaced atrialpacing aai",
        REENTRANT: "reentry vt smvt mmvt ventriculartachycardia vf voltage voltageonly",
    }
)
CHAMBERS = _spellings({"lv": "left leftventricle l", "rv": "right rightventricle r", "both": "biv lvrv rvlv"})
MAPPED_SURFACES = _spellings({"endocardium": "endo endocardial", "epicardium": "epi epicardial"})
ALIGNMENTS = _spellings({"auto": "automatic automatically shell icp yes true", "none": "no false mesh"})
BASELINE_STATES = ("", "baseline", "base", "bl", "control", "ctrl", "rest", "resting", "normal")
STATUSES = _spellings(
    {
        "accepted": "ok good valid included include accept keep kept normal used measured",
        "rejected": "reject bad invalid excluded exclude deleted discarded noise noisy artefact artifact nocontact "
        "poorcontact floating locationonly",
        "scar": "silent unexcitable inexcitable eus densescar nocapture",
        "missing": "notime nolat unannotated",
    }
)


def plain(text: str) -> str:
    """The same for 'Re-entrant', 're entrant' and 'reentrant'."""
    return re.sub(r"[\W_]+", "", folded(text))


def meanings(table: Table, name: str, words: Mapping[str, str]) -> list[str]:
    """What each cell of a column stands for; empty if nothing. A number may follow, as in 'VT 2'."""
    cells = table.words(name)
    known = {cell: words.get(plain(cell).rstrip("0123456789")) if cell else "" for cell in set(cells)}
    for row, cell in enumerate(cells):
        if known[cell] is None:
            choices = listing(dict.fromkeys(words.values()))
            raise table.error(row, f"`{name}` is '{cell}'. Write one of {choices}, or give the column another name.")
    return [known[cell] or "" for cell in cells]
