"""Forms that stand in for patient.toml and pacing.csv, for uploads that lack them."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

import numpy as np
import streamlit as st

from cardiotwin.errors import InputError
from cardiotwin.files import MM_PER_UNIT
from cardiotwin.files.patients.settings import SURFACES
from cardiotwin.files.recordings.recording import INTRINSIC, PACED, REENTRANT
from cardiotwin.planning.reading import parse_site
from cardiotwin.viewer import widgets

INFER, UNSAID = "Work it out", "Not said"
# The first is no answer: a sinus map that passed as paced would give a plausible, wrong twin.
RHYTHMS = {
    "Choose": "",
    "Paced": PACED,
    "Sinus or other intrinsic": INTRINSIC,
    "Re-entrant, or voltage only": REENTRANT,
}
CHAMBERS = {UNSAID: "", "LV": "lv", "RV": "rv", "Both": "both"}
MAPPED_SURFACES = {UNSAID: "", "Endocardium": "endocardium", "Epicardium": "epicardium"}
ALIGNMENTS = {"Already on the mesh": "", "Automatically, by its shape": "auto"}
MOST_FILES_OFFERED = 200  # a CARTO study has several for each point, and their names are the longest


@dataclass(frozen=True)
class MapAnswers:
    recording: str
    words: Mapping[str, str]  # by column of pacing.csv
    site: str


def ask_settings() -> dict[str, str]:
    """As typed, by key; `toml_values` checks them."""
    with st.expander("Mesh settings (patient.toml)"):
        answers = {
            "unit": st.selectbox("unit", [INFER, *MM_PER_UNIT]),
            "surface": st.selectbox("surface", [INFER, *SURFACES]),
            "regions": st.text_input("regions", placeholder="Tags of ventricular muscle: 30, 31"),
            "scar": st.text_input("scar", placeholder="The mesh's array of scar from imaging"),
            "scar_tags": st.text_input("scar_tags", placeholder="Its values for scar, unless 0 to 1"),
            "state": st.text_input("state", placeholder="Whose maps to use; else baseline"),
        }
    return {key: text.strip() for key, text in answers.items() if text.strip() not in ("", INFER)}


def toml_values(answers: Mapping[str, str]) -> dict[str, str]:
    def value(key: str, text: str) -> object:
        if key not in ("regions", "scar_tags"):
            return text
        if not all(tag.isdecimal() for tag in text.replace(",", " ").split()):
            raise InputError(f"{key}: '{text}' is not a list of tags. Give whole numbers, such as 30, 31.")
        return [*map(int, text.replace(",", " ").split())]

    return {key: json.dumps(value(key, text), ensure_ascii=False) for key, text in answers.items()}


def ask_maps(upload_names: Sequence[str]) -> list[MapAnswers]:
    names = {PurePosixPath(name).name for name in upload_names}
    offered = sorted(sorted(names, key=lambda name: (len(name), name))[:MOST_FILES_OFFERED])
    with st.expander("Describe the maps (pacing.csv)"):
        widgets.remark("For several pacing sites, stimulus times or cycle lengths, add a pacing.csv instead.")
        chosen = st.multiselect("The files that are maps", offered, placeholder="Upload them first, then choose")
        alignments = ALIGNMENTS | {f"By {name}": name for name in offered if name not in chosen}
        together = len(chosen) > 1 and st.checkbox("Those not on the mesh share one frame")
        return [_ask_map(name, alignments, together) for name in chosen]


def _ask_map(name: str, alignments: Mapping[str, str], together: bool) -> MapAnswers:
    def choose(label: str, choices: Mapping[str, str]) -> str:
        return choices[st.selectbox(label, choices, key=f"{label} of {name}")]

    widgets.heading(name)
    words, site = {"rhythm": choose("Rhythm", RHYTHMS)}, ""
    if words["rhythm"] == PACED:
        hint = "X Y Z as in the map, or a mesh node"
        site = st.text_input("Pacing site (else estimated)", placeholder=hint, key=f"Site of {name}")
    with st.container(horizontal=True, wrap=False):
        words |= {"chamber": choose("Chamber", CHAMBERS), "surface": choose("Surface", MAPPED_SURFACES)}
    words["align"] = choose("Alignment", alignments)
    words["session"] = "1" if together and words["align"] else ""
    words["state"] = st.text_input("State", placeholder="baseline", key=f"State of {name}")
    return MapAnswers(name, words, site)


def pacing_columns(maps: Sequence[MapAnswers]) -> dict[str, list[object]]:
    rows: list[dict[str, object]] = []
    for answers in maps:
        if not answers.words["rhythm"]:
            raise InputError(f"{answers.recording}: its rhythm is not said. Choose one under Describe the maps.")
        site = parse_site(f"{answers.recording}, pacing site", answers.site) if answers.site.strip() else ()
        place = {"node": site} if isinstance(site, int) else dict(zip("xyz", site, strict=False))
        rows.append({"recording": answers.recording, **answers.words, **place})
    return {name: [row.get(name, np.nan) for row in rows] for row in rows for name in row}
