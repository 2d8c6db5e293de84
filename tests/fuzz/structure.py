"""Changes one value or key of a YAML file. A change of raw bytes seldom gets past YAML's syntax."""

import json
import random

import atheris

from dgl_bot.config.reader import FileError, parse


def _places(value):
    keys = list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in keys:
        yield value, key
        yield from _places(value[key])


def mutator(words):
    keys = [word.removesuffix(": ") for word in words if word.endswith(": ")]

    def mutate(data, max_size, seed):
        chance = random.Random(seed)
        try:
            values = parse(data, "f").values
        except FileError:
            values = {}
        if not values or chance.random() < 0.2:
            return atheris.Mutate(data, max_size)
        places = list(_places(values))
        (holder, key), (other, other_key) = chance.choice(places), chance.choice(places)
        copy = json.loads(json.dumps(other[other_key]))
        if isinstance(holder[key], str) and chance.random() < 0.75:
            text = atheris.Mutate(holder[key].encode() or b"a", 80)
            holder[key] = text.decode(chance.choice(["utf-8", "latin-1"]), errors="ignore")
        elif isinstance(holder, dict):
            holder[chance.choice([key, *keys])] = copy
        else:
            holder.append(copy)
        return json.dumps(values, ensure_ascii=False).encode()[:max_size]

    return mutate
