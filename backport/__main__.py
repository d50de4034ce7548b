from backport.cli.main import main

main()
