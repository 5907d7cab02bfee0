"""Compares a replayed report with the one that was served, to the precision that docs/recording.md states."""

import math

_ABSOLUTE = {"cpuCores": 0.00001, "cpuHistoryCores": 0.0001, "ageSeconds": 1}
_RATES = [f"{name}BytesPerSecond" for name in ("receive", "transmit", "read", "write")]
_RELATIVE = dict.fromkeys([*_RATES, "cpuPressureRatio", "memoryPressureRatio", "ioPressureRatio"], 1e-5)


def differences(served, replayed, path="", key=None):
    """Returns a line for each value that differs. All but the keys above must be equal."""
    if isinstance(served, dict) and isinstance(replayed, dict):
        keys = served.keys() | replayed.keys()
        return [line for k in keys for line in differences(served.get(k), replayed.get(k), f"{path}.{k}", k)]
    if isinstance(served, list) and isinstance(replayed, list) and len(served) == len(replayed):
        pairs = enumerate(zip(served, replayed, strict=True))
        return [line for index, pair in pairs for line in differences(*pair, f"{path}[{index}]", key)]
    if isinstance(served, list) and isinstance(replayed, list):
        return [f"{path}: served {len(served)} items, replayed {len(replayed)}: {served} and {replayed}"]
    is_equal = served == replayed
    if not is_equal and key in _ABSOLUTE | _RELATIVE and {type(served), type(replayed)} <= {int, float}:
        allowed = {"abs_tol": _ABSOLUTE.get(key, 0) * 1.000001, "rel_tol": _RELATIVE.get(key, 0)}
        is_equal = math.isclose(served, replayed, **allowed)
    return [] if is_equal else [f"{path}: served {served}, replayed {replayed}"]
