"""Writes random programs of nested loops, branches and jumps, which change arrays and lists in place."""

import random

import numpy as np

# The function has parameters x, y, v (three floats) and k (an integer). `tanh` keeps every value near 1.
PROLOGUE = """
s, t, total, count = x, 0.5, 0, 0
u = np.array([x, y, 0.3, v[0], v[1]])
w = np.sin(GRID * y)
m = np.outer(GRID[:9] + 1, v[[0, 1, 2] * 3]) / 9
items = [y, 0.25]
"""
RESULT = "s + t + total + count + u @ GRID[1:6] + np.sin(w) @ GRID + np.sum(m * GRID[:9]) + sum(items) + len(items)"
NAMES = {"GRID": np.linspace(0, 1, 81), "ORDER": np.random.default_rng(0).integers(0, 9, 81)}

# `f` is a float, `b` a truth value, and `i` a counter or the like, from 0 to 8.
EXPRESSIONS = {
    "f": [
        *("np.tanh({f} + {f})", "({f} * {f})", "np.sin({f} - {i})", "math.cos({f})", "({f} if {b} else {f})"),
        *("u[{i} % 5]", "w[{i}]", "w[{i} + 1]", "w[{i} - 1]", "w[9 * {i} + {i}]", "m[{i}, {i}]", "m[{i}][{i} - 1]"),
        *("GRID[{i}]", "np.tanh(w[{i} : {i} + 3].sum())", "np.tanh(m[{i}] @ w[:9])", "np.tanh(np.sum(w[: {i}]))"),
        *("items[-1]", "items[-2]", "max({f}, {f})", "np.tanh(u.sum())", "np.tanh(np.sum(m[{i}, {i} :] ** 2))"),
    ],
    "b": ["({f} > {f} + 0.01)", "({f} < 0.13)", "({i} > 3)", "({i} % 2 == 0)", "({i} == 0)", "({b} and {b})"],
    "i": ["ORDER[{i}]", "(({i} + k) % 9)", "(8 - {i})", "({i} // 2)"],
}
LEAVES = {"f": ["x", "y", "s", "t", "v[2]", "0.7"], "b": ["(s > y)"], "i": ["2"]}
CHANGES = [
    *("s = {f}", "t = {f}", "s, t = t, {f}", "total += {f}", "total -= {f}", "total += {f}", "count += 1"),
    *("u[{i} % 5] = {f}", "u = np.tanh(u[::-1] + {f})", "u *= {f}", "u[1:3] = w[{i} : {i} + 2]"),
    *("w[{i}] = {f}", "w[{i} + 1] = {f}", "w[9 * {i} + {i}] = {f}", "w[{i}] += 0.1 * {f}", "w[: {i}] *= {f}"),
    *("w[[1, {i}, {i}]] = u[:3]", "m[{i}, {i}] = {f}", "m[{i}] = np.tanh(m[{i} - 1] + {f})", "m[:, {i}] *= {f}"),
    *("m[{i}][{i}] -= 0.1 * {f}", "items.append({f})", "items[1] = {f}"),
]
JUMPS = ["continue", "continue", "break", "return -1.0", "return s * t"]
HEADS = [
    *("for {c} in range(9):", "for {c} in range(1, 8):", "for {c} in range(8, 0, -1):", "for {c} in range(3):"),
    *("for {c} in range({i}):", "for {c} in ORDER[:7]:", "for {c}, t in enumerate(u.copy()):"),
]


class _Writer:
    def __init__(self, seed):
        self.random, self.counters, self.loops = random.Random(seed), [], 0

    def fill(self, template, depth):
        first, *pieces = template.split("{")
        if template.count("{i}") == 2 and " : {i} +" in template:  # The two ends of one window.
            return self.fill(template.replace("{i}", self.expression("i", 0)), depth)
        return first + "".join(self.expression(piece[0], depth) + piece[2:] for piece in pieces)

    def expression(self, kind, depth):
        if depth <= 0 or self.random.random() < (0.75 if kind == "i" else 0.15):
            return self.random.choice(LEAVES[kind] + (4 * self.counters if kind == "i" else []))
        return self.fill(self.random.choice(EXPRESSIONS[kind]), depth - 1)

    def loop(self):
        self.loops += 1
        name = f"c{self.loops}"
        if self.random.random() < 0.2:
            test = self.random.choice(["", f" and {self.fill('{f}', 1)} < 0.8"])
            head = [f"{name} = -1", f"while {name} < 8{test}:", f"    {name} += 1"]
        else:
            head = [self.fill(self.random.choice(HEADS).replace("{c}", name), 1)]
        self.counters.append(name)
        body = self.block()
        self.counters.pop()
        return [*head, *body]

    def block(self, branches=True):
        lines = [line for _ in range(self.random.randint(1, 3)) for line in self.statement(branches)]
        return [f"    {line}" for line in lines]

    def statement(self, branches):
        chance = self.random.random()
        if chance < 0.2 and len(self.counters) < 2:
            return self.loop()
        if chance < 0.3 and branches:
            return [self.fill("if {b}:", 1), f"    {self.random.choice(JUMPS)}"]
        if chance < 0.45 and branches:
            otherwise = ["else:", *self.block(branches=False)] if chance < 0.37 else []
            return [self.fill("if {b}:", 1), *self.block(branches=False), *otherwise]
        return [self.fill(self.random.choice(CHANGES), 2)]


def random_loops(seed):
    """The body of a function for `programs.function_of`."""
    writer = _Writer(seed)
    lines = [line for _ in range(writer.random.randint(1, 2)) for line in writer.loop()]
    return "\n".join([PROLOGUE.strip(), *lines, RESULT])
