from riskwake.cli import main

main()
