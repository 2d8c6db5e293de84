"""`dgl-bot demo`: one pull request on the loader, played through the real service and a real runner."""


class DemoError(Exception):
    pass
