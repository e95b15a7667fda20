"""spark-submit jobs/export.py ARGS is the same as sessrec export ARGS."""

import sys

from sessrec_spark.cli import main

if __name__ == "__main__":
    main(["export", *sys.argv[1:]])
