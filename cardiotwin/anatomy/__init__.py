"""From a mesh to a wall, its anatomical coordinates and the coarse graph."""

from cardiotwin.anatomy.attachment import Attachment
from cardiotwin.anatomy.graph import Graph
from cardiotwin.anatomy.heart import Heart, build_heart, rule_based_fibres

__all__ = ["Attachment", "Graph", "Heart", "build_heart", "rule_based_fibres"]
