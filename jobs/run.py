"""spark-submit jobs/run.py ARGS is the same as sessrec run ARGS."""

import sys

from sessrec_spark.cli import main

if __name__ == "__main__":
    main(["run", *sys.argv[1:]])
