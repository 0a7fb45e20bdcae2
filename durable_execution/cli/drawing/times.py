"""Times as people read them."""

from ...protocol.records import moment

_UNITS = (("d", 86_400), ("h", 3600), ("m", 60), ("s", 1))


def duration(seconds: float) -> str:
    """Rounded to what matters at its size: `275ms`, `2.3s`, `1h 5m`."""
    if abs(seconds) < 0.9995:
        return f"{round(seconds * 1000)}ms"
    if abs(seconds) < 59.95:
        return f"{round(seconds, 2 if seconds < 10 else 1):g}s"
    smallest = 3600 if seconds >= 86_400 else 60 if seconds >= 3600 else 1
    return offset(round(seconds / smallest) * smallest)


def roughly(seconds: float) -> str:
    """In one unit, for where there is little room: `1.1m`, `24h`."""
    unit, size = next((entry for entry in _UNITS if seconds >= entry[1]), _UNITS[-1])
    return f"{round(seconds / size, 1 if seconds < 10 * size else 0):g}{unit}"


def offset(seconds: float) -> str:
    """Exact to the millisecond: `3d 8.301s`."""
    rest, parts = round(abs(seconds) * 1000), []
    for unit, size in _UNITS[:-1]:
        count, rest = divmod(rest, size * 1000)
        if count:
            parts.append(f"{count}{unit}")
    if rest or not parts:
        parts.append(f"{rest / 1000:g}s")
    return ("-" if seconds <= -0.0005 else "") + " ".join(parts)


def instant(epoch_seconds: float) -> str:
    return f"{moment(round(epoch_seconds * 1000)):%Y-%m-%d %H:%M:%S} UTC"
