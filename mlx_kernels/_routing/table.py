"""The tables that say which side is faster: ours, or stock MLX.

A table maps an entry's name and a row to classes of sizes. A class is the least size in it, with
its side, and the first class also stands for all smaller sizes.
"""

import functools
import json
import platform
import re
import warnings
from pathlib import Path
from typing import NamedTuple

import mlx.core as mx
import platformdirs

from mlx_kernels._routing.entry import BackEnd

# "failed" is for a class in which we raised or gave a wrong value.
SIDES = ("ours", "stock", "failed")
SHIPPED = Path(__file__).with_name("tables")

type Classes = dict[int, str]
type Rows = dict[str, dict[str, Classes]]


class Table(NamedTuple):
    rows: Rows
    origin: str

    def side(self, name: str, row: str, size: int) -> str | None:
        if not (classes := self.rows.get(name, {}).get(row)):
            return None
        return classes[max((least for least in classes if least <= size), default=min(classes))]


def identity(back_end: BackEnd) -> dict[str, str]:
    """What a measured table is valid for."""
    # Importing it takes as long as importing this package does.
    from importlib.metadata import version

    device = mx.Device(mx.cpu if back_end == "cpu" else mx.gpu)
    return {
        "chip": str(mx.device_info(device).get("device_name")),
        "system": platform.platform(),
        "mlx": version("mlx"),
        "mlx_kernels": version("mlx_kernels"),
    }


def saved_path(back_end: BackEnd) -> Path:
    """Machines that share a home folder keep one file for each chip."""
    chip = re.sub(r"\W+", "-", identity(back_end)["chip"].lower())
    return platformdirs.user_cache_path("mlx_kernels") / f"routes-{back_end}-{chip}.json"


def save(rows: Rows, back_end: BackEnd, path: Path) -> None:
    text = json.dumps({"measured on": identity(back_end), "routes": rows}, indent=1)
    # One line for each row.
    text = re.sub(r"\s+(?=\"\d+\":)|(?<=\")\n {3}(?=})", " ", text)
    path.parent.mkdir(parents=True, exist_ok=True)
    # Another process may be reading it.
    draft = path.with_name(path.name + ".new")
    draft.write_text(text + "\n")
    draft.replace(path)


def _read(path: Path) -> tuple[Rows, dict[str, str]]:
    stored = json.loads(path.read_bytes())
    rows = {
        name: {row: {int(n): side for n, side in by.items()} for row, by in by_row.items()}
        for name, by_row in stored["routes"].items()
    }
    if any(side not in SIDES for by in rows.values() for of in by.values() for side in of.values()):
        raise ValueError
    return rows, dict(stored["measured on"])


@functools.cache
def for_back_end(back_end: BackEnd) -> Table:
    """This machine's own table, or else the one that is shipped for its kind, or an empty one."""
    path = saved_path(back_end)
    try:
        rows, measured_on = _read(path)
        if measured_on == identity(back_end):
            return Table(rows, f"this machine's table, {path}")
        fault = "is for another system or version"
    except FileNotFoundError:
        fault = ""
    except (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
        fault = "is damaged"
    if fault:
        warnings.warn(
            f"[mlx_kernels] The routing table {path} {fault}, and is ignored. "
            "Run `python -m mlx_kernels tune` to replace it.",
            stacklevel=1,
        )
    shipped = SHIPPED / f"{platform.system().lower()}-{back_end}.json"
    if not shipped.exists():
        return Table({}, "no table")
    rows, measured_on = _read(shipped)
    return Table(rows, f"the shipped table, from an {measured_on['chip']}")
