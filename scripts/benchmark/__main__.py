"""Times sessrec on Sail and on a cluster beside its peers, and checks that their values agree."""

import argparse
import compileall
import json
import os
import re
import tempfile
from contextlib import ExitStack
from dataclasses import asdict, replace
from pathlib import Path

from scripts.benchmark import measure
from scripts.benchmark.cluster import standalone_cluster
from scripts.benchmark.contenders import CHECKOUT
from scripts.benchmark.suites import SLOW, USUAL, Suites


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser("scripts/benchmark.sh", description=__doc__)
    add = parser.add_argument
    add(
        "--suite", action="append", choices=USUAL + SLOW, help=f"default: all but {', '.join(SLOW)}"
    )
    add("--only", metavar="REGEX", default="", help="the contenders whose names match")
    add("--without", metavar="REGEX", default="^$", help="not those whose names match")
    add("--quick", action="store_true", help="a twentieth of the sizes, once")
    add("--scale", type=float, help="of the sizes; default: 1")
    add("--repeats", type=int, help="default: 3. With 0, the inputs are made and nothing races")
    add("--folder", type=Path, help="keep the inputs there; the usual ones take about 10 GB")
    add("--json", type=Path, help="add the results to this file, in place of the same suites'")
    return parser.parse_args()


def main() -> None:
    options = parse()
    saved = json.loads(options.json.read_text()) if options.json and options.json.exists() else {}
    os.environ["PYTHONPATH"] = str(CHECKOUT)
    compileall.compile_dir(CHECKOUT / "sessrec_spark", quiet=1)  # as an installed package is
    repeats = (1 if options.quick else 3) if options.repeats is None else options.repeats
    with tempfile.TemporaryDirectory() as temporary, ExitStack() as cleanup:
        folder = (options.folder or Path(temporary)).resolve()
        folder.mkdir(parents=True, exist_ok=True)
        suites = Suites(folder, options.scale or (0.05 if options.quick else 1))
        cluster = None
        for name in options.suite or USUAL:
            race = getattr(suites, name)()
            chosen = [
                one
                for one in race.contenders
                if re.search(options.only, one.name, re.I)
                and not re.search(options.without, one.name, re.I)
            ]
            if not chosen or not repeats:
                continue
            race = replace(race, contenders=chosen)
            if not cluster and any(one.engine == "cluster" for one in chosen):
                cluster = cleanup.enter_context(standalone_cluster(Path(temporary, "cluster")))
            results = measure.run(race, repeats, folder, cluster)
            measure.show(race, results)
            saved[name] = {"title": race.title, "results": list(map(asdict, results))}
            if options.json:
                options.json.write_text(json.dumps(saved, indent=1) + "\n")


if __name__ == "__main__":
    main()
