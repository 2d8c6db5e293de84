from dgl_runner.cli import main

main()
