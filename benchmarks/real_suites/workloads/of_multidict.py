from multidict import MultiDict

KEYS = [f"header-{number}" for number in range(200)]
FILLED = MultiDict((key, key) for key in KEYS)


def time_look_up():
    for key in KEYS:
        FILLED[key]


def time_contains():
    return [key in FILLED for key in KEYS]


def time_add():
    headers = MultiDict()
    for key in KEYS:
        headers.add(key, key)
