from stitchboard.app.cli import main

main()
