"""Brings maps from a mapping system's frame onto their own surface of the mesh."""

from cardiotwin.registration.maps import register_maps

__all__ = ["register_maps"]
