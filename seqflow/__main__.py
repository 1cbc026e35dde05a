from seqflow.cli import main

main()
