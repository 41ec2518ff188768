from whisperdec.cli import main

main()
