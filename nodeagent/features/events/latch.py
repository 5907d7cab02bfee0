"""Tells when something has become nearly full, once, however long it hovers there."""

from nodeagent.features.events.incident import Noted, Past

NEAR_RATIO = 0.85
CLEAR_RATIO = 0.75
FULL_RATIO = 0.97
_NEW_INCIDENT_AFTER_S = 3600
_NEAR, _FULL = 1, 2


class Latches:
    """Holds a level for each key, from the moment that it is reported until its use has clearly fallen."""

    def __init__(self, past: Past, event_type: str) -> None:
        self._levels = {key: noted for key, noted in past.noted.items() if key.startswith(event_type)}

    def held(self) -> list[str]:
        return list(self._levels)

    def clear(self, key: str) -> None:
        self._levels.pop(key, None)

    def recall(self, key: str, used_ratio: float, time_s: float) -> None:
        """Takes a figure from the last sample of the agent's earlier run."""
        if key in self._levels and self._levels[key].time_s < time_s:
            if used_ratio < CLEAR_RATIO:
                self.clear(key)
            elif used_ratio >= FULL_RATIO:
                self._levels[key] = Noted(_FULL, time_s)

    def rise(self, key: str, used_ratio: float, time_s: float) -> int | None:
        """Returns the level to report, if any. What fills up long after it was near is reported again."""
        if used_ratio < NEAR_RATIO:
            if used_ratio < CLEAR_RATIO:
                self.clear(key)
            return None
        level = _FULL if used_ratio >= FULL_RATIO else _NEAR
        reported, reported_s = self._levels.get(key, (0, 0))
        if level <= reported:
            return None
        self._levels[key] = Noted(level, time_s)
        return None if reported and time_s - reported_s < _NEW_INCIDENT_AFTER_S else level
