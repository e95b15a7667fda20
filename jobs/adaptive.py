"""spark-submit jobs/adaptive.py ARGS is the same as sessrec adaptive ARGS."""

import sys

from sessrec_spark.cli import main

if __name__ == "__main__":
    main(["adaptive", *sys.argv[1:]])
