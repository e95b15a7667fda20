"""spark-submit jobs/baseline.py ARGS is the same as sessrec baseline ARGS."""

import sys

from sessrec_spark.cli import main

if __name__ == "__main__":
    main(["baseline", *sys.argv[1:]])
