"""spark-submit jobs/import.py ARGS is the same as sessrec import ARGS."""

import sys

from sessrec_spark.cli import main

if __name__ == "__main__":
    main(["import", *sys.argv[1:]])
