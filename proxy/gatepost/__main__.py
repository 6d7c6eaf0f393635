from gatepost.cli.main import main

main()
