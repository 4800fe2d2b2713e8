"""How far long work has come: as a bar, as a line for a log, or item by item."""

from krepro.model.progress import Standing, Step

_WIDEST_BAR = 30
_NARROWEST_BAR = 5


def step_line(step: Step) -> str:
    done = str(step.done).rjust(len(str(step.total)))
    return f"[{done}/{step.total}] {step.event:8} {step.label}"


def log_line(title: str, standing: Standing, seconds_left: float | None) -> str:
    return f"{title}: {_figures(standing, seconds_left)}"


def bar(title: str, standing: Standing, seconds_left: float | None, columns: int) -> str:
    """Never as wide as the terminal, since a line that wraps cannot be drawn over."""
    figures = _figures(standing, seconds_left)
    width = min(_WIDEST_BAR, columns - len(f"{title} [] {figures} "))
    if width < _NARROWEST_BAR:
        return figures[: columns - 1]
    filled = "#" * int(width * standing.share)
    return f"{title} [{filled.ljust(width, '-')}] {figures}"


def _figures(standing: Standing, seconds_left: float | None) -> str:
    parts = [f"{standing.done:,} of {standing.total:,}"]
    if standing.failed:
        parts.append(f"{standing.failed:,} FAILED")
    if seconds_left is not None:
        parts.append(f"{_duration(seconds_left)} left")
    return ", ".join(parts)


def _duration(seconds: float) -> str:
    minutes, rest = divmod(max(1, round(seconds)), 60)
    if minutes >= 60:
        return f"{minutes // 60} h {minutes % 60:02} min"
    return f"{minutes} min {rest:02} s" if minutes else f"{rest} s"
