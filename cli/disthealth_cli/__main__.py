from disthealth_cli.main import main

main()
