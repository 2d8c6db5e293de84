"""A world's service on a port of its own, for clients that need a real one."""

import threading
from contextlib import contextmanager

import uvicorn

from dgl_bot.server.process import listen


@contextmanager
def serving(world, port=0):
    listener, url = listen("127.0.0.1", port)
    config = uvicorn.Config(world.http.app, log_config=None, lifespan="off", timeout_graceful_shutdown=0)
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([listener],))
    thread.start()
    try:
        yield url
    finally:
        server.should_exit = True
        thread.join()
        listener.close()
