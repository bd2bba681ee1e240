"""Times contestants in turns, and holds a figure to its bar."""

import math
import time

import numpy as np


def in_turns(ways, rounds):
    """The seconds of each way in each round, and its last answer."""
    seconds, answers = {name: [] for name in ways}, {}
    order = np.random.default_rng(0)
    for _ in range(1 + rounds):
        for name in order.permutation(list(ways)):
            time.sleep(0.25)  # PyTorch's threads spin for up to 0.2 s after their work.
            start = time.perf_counter()
            answers[name] = ways[name]()
            seconds[name].append(time.perf_counter() - start)
    return {name: np.array(times[1:]) for name, times in seconds.items()}, answers


def judge(what, figure, least=0, most=math.inf):
    bar = f"at least {least}x" if least else f"at most {most}x"
    print(f"{what}: {figure:.2f}x; {bar}: {'met' if least <= figure <= most else 'MISSED'}")
