"""spark-submit jobs/demo.py ARGS is the same as sessrec demo ARGS."""

import sys

from sessrec_spark.cli import main

if __name__ == "__main__":
    main(["demo", *sys.argv[1:]])
