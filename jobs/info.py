"""spark-submit jobs/info.py ARGS is the same as sessrec info ARGS."""

import sys

from sessrec_spark.cli import main

if __name__ == "__main__":
    main(["info", *sys.argv[1:]])
