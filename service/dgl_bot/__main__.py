from dgl_bot.cli import main

main()
