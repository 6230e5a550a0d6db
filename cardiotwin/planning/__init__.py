"""Questions put to a twin: where to pace, what to record next, and where a beat came from.

Lengths are in mm, in the mesh file's frame. Each result has `places`, `map()` for the mesh's nodes, `columns()` in
the file's own unit, `write_csv(path)` and `notes`.
"""

from cardiotwin.planning.next_recording import Suggestion, suggest_recording
from cardiotwin.planning.origin import Origin, locate_origin
from cardiotwin.planning.places import SURFACES, Places
from cardiotwin.planning.ranking import DELAYS_MS, Estimate, Ranking, objectives_of, rank_sites

__all__ = [
    "DELAYS_MS",
    "SURFACES",
    "Estimate",
    "Origin",
    "Places",
    "Ranking",
    "Suggestion",
    "locate_origin",
    "objectives_of",
    "rank_sites",
    "suggest_recording",
]
