"""Draws `nodeagent disk`."""

from nodeagent.features.disk.view.owners import draw, draw_fleet

__all__ = ["draw", "draw_fleet"]
