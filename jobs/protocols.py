"""spark-submit jobs/protocols.py ARGS is the same as sessrec protocols ARGS."""

import sys

from sessrec_spark.cli import main

if __name__ == "__main__":
    main(["protocols", *sys.argv[1:]])
