"""Made-up input for conf/nightly.toml: a week of a shop's clicks, and the lists that it served.

python examples/shop.py FOLDER LAST_DAY
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

SESSIONS, ITEMS, DAYS = 7000, 500, 7


def write_shop(folder: Path, last_day: str) -> None:
    rng = np.random.default_rng(0)
    sizes = 1 + rng.geometric(0.35, SESSIONS)
    session = np.repeat(np.arange(SESSIONS), sizes)
    clicks = pd.DataFrame({"session": session, "step": rng.geometric(0.1, len(session))})
    by_session = clicks.groupby("session")
    item = (rng.zipf(1.3, SESSIONS)[session] + by_session["step"].cumsum()) % ITEMS
    position = by_session.cumcount()
    began = pd.to_timedelta(rng.uniform(1 - DAYS, 0.98, SESSIONS)[session], "D").floor("s")
    time = pd.Timestamp(last_day, tz="UTC") + began + pd.to_timedelta(position, "min")
    log = pd.DataFrame({"session_id": "s" + clicks["session"].astype(str), "clicked_at": time})
    (folder / "clicks").mkdir(parents=True, exist_ok=True)
    log.assign(sku=item.map(sku)).to_parquet(folder / "clicks" / "week.parquet")

    # After each click, the shop suggested the next twenty items on its shelf.
    lists = [[sku((clicked + ahead) % ITEMS) for ahead in range(1, 21)] for clicked in item]
    served = log[["session_id"]].assign(position=position + 1, items=lists)
    session_end = log.groupby("session_id")["clicked_at"].transform("max")
    for day, rows in served[position + 1 < sizes[session]].groupby(session_end.dt.date):
        (folder / "served" / str(day)).mkdir(parents=True, exist_ok=True)
        rows.to_parquet(folder / "served" / str(day) / "lists.parquet", index=False)


def sku(number: int) -> str:
    return f"sku-{number:03}"


if __name__ == "__main__":
    write_shop(Path(sys.argv[1]), sys.argv[2])
