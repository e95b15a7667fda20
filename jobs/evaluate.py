"""spark-submit jobs/evaluate.py ARGS is the same as sessrec evaluate ARGS."""

import sys

from sessrec_spark.cli import main

if __name__ == "__main__":
    main(["evaluate", *sys.argv[1:]])
