"""spark-submit jobs/report.py ARGS is the same as sessrec report ARGS."""

import sys

from sessrec_spark.cli import main

if __name__ == "__main__":
    main(["report", *sys.argv[1:]])
