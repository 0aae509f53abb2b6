from devsim.cli import main

main()
