from strategraph.cli import main

main()
