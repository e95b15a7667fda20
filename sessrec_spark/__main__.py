from sessrec_spark.cli import main

main()
