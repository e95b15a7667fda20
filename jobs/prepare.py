"""spark-submit jobs/prepare.py ARGS is the same as sessrec prepare ARGS."""

import sys

from sessrec_spark.cli import main

if __name__ == "__main__":
    main(["prepare", *sys.argv[1:]])
