from fewcap.cli.main import main

main()
