from capvar_cli.cli.main import main

main()
