from crosswalk.cli import main

main()
