"""Amounts as people read them. What is not known is a dash."""


def size(value: float | None) -> str:
    if value is None:
        return "-"
    for unit in ("B", "KiB", "MiB", "GiB"):
        if abs(value) < 1000:
            return f"{value:.{int(unit != 'B' and abs(value) < 100)}f} {unit}"
        value /= 1024
    return f"{value:.1f} TiB"


def span(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    if seconds < 100:
        return f"{seconds:.{int(seconds < 10)}f} s"
    if seconds < 6000:
        return f"{seconds / 60:.{int(seconds < 600)}f} min"
    return f"{seconds / 3600:.1f} h" if seconds < 2 * 86400 else f"{seconds / 86400:.1f} days"


def percent(ratio: float | None) -> str:
    return "-" if ratio is None else f"{100 * ratio:.0f} %"


def energy(joules: float | None) -> str:
    if joules is None:
        return "-"
    return (
        f"{joules:.0f} J" if joules < 1e4 else f"{joules / 1e3:.1f} kJ" if joules < 1e6 else f"{joules / 3.6e6:.2f} kWh"
    )


def amount(value: float | None, unit: str, decimals: int = 0) -> str:
    return "-" if value is None else f"{value:.{decimals}f} {unit}".rstrip()
