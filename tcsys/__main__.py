from tcsys.cli.main import main

main()
