"""The code that runs in the project's interpreter.

It imports nothing but the standard library, its own modules (relatively) and the suite's test framework, and
keeps to what Python 3.9 can run. `boot.py` loads it under a name of its own, without `dgl_runner`. For an
asv suite, the driver lends it the framework.
"""
