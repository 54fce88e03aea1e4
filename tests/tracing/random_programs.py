"""Writes random programs that mix Python's numbers with NumPy's, and write to arrays through their views."""

import random

# Each hole is filled with a random expression: `f` a float, `i` an integer, `b` a truth value, `n` any of these, and
# `a` a vector of three floats.
EXPRESSIONS = {
    "f": [
        *("({f} + {n})", "({n} - {f})", "({f} * {n})", "({n} / 4)", "({f} // 2)", "({f} % 3)", "(-{f})", "abs({f})"),
        *("float({n})", "np.float64({n})", "math.fabs({n})", "math.sqrt(abs({n}))", "math.atan({n})", "np.floor({f})"),
        *("math.hypot({n}, {n})", "math.fmod({n}, 5)", "max({f}, {n})", "min({n}, {f})", "({f} if {b} else {f})"),
        *("{a}[{i} % 3]", "{a}[1]", "{a}.sum()", "sum({a})", "{a}.max()", "{a}[:1].item()", "({f} ** 2)"),
        "(2.0 ** ({i} % 7 - 3))",
    ],
    "i": [
        *("({i} + {i})", "({i} - {b})", "({i} * {i})", "({i} // {i})", "({i} % {i})", "(-{i})", "abs({i})"),
        *("int({n})", "round({f})", "math.floor({n})", "math.ceil({f})", "math.trunc({f})", "({b} + {b})"),
        *("({b} * {i})", "({i} ** 3)", "(10 ** ({i} % 25))", "(2 ** ({i} % 5 - 1))", "max({i}, {i})", "min({i}, 3)"),
        *("divmod({i}, 7)[1]", "pow({i}, 2)", "idx[{i} % 3]", "I8[{i} % 3]", "U8[{i} % 3]", "LIST[1]", "np.int64({b})"),
        *("sum([{i}, {b}, {i}])", "len({a})", "({i} if {b} else {i})", "sum({a} > {n})"),
    ],
    "b": [
        *("({n} > {n})", "({n} <= {n})", "({i} == {i})", "({f} != {n})", "(not {n})", "bool({n})", "({b} & {b})"),
        *("({b} | {b})", "({b} ^ {b})", "({b} and {b})", "math.isfinite({f})", "np.isnan({f})", "({b} * {b})"),
        *("np.any({a} > {n})", "(~{b})"),
    ],
    "a": [
        *("({a} + {n})", "({a} * {n})", "({a} - {a})", "{a}[::-1]", "np.asarray({a})", "{a}.copy()", "{a}.ravel()"),
        *("np.where({a} > {n}, {a}, {f})", "{a}[idx]", "np.cumsum({a})", "np.ones(3)", "np.flip({a})", "{m}[1]"),
        *("{m}[:, 0]", "np.diag({m})", "{m}[{i} % 3]", "np.ascontiguousarray({a})", "{m}.ravel()[2:5]", "np.real({a})"),
    ],
    "m": ["np.outer({a}, {a})", "{m}.T", "({m} + {a})", "{m}[::-1]", "{m}.copy()", "np.eye(3)", "np.asarray({m})"],
}
LEAVES = {
    "f": ["x", "y", "0.5", "-3.0", "float(x)"],
    "i": ["k", "j", "2", "-1", "C", "int(k)"],
    "b": ["(x > y)", "(k > 0)", "True", "(float(y) > 0)"],
    "a": ["(v * x)", "(v + k)", "np.zeros(3)"],
    "m": ["np.outer(v, v + y)"],
}
# In these, a capital stands for a variable that the program has made.
CHANGES = [
    *("{F} += {n}", "{I} *= {i}", "{I} -= {b}", "{A} += {n}", "{A} *= {a}", "{A}[0] = {n}", "{A}[1:] += {A}[:-1]"),
    *("{A}[:] = {a}", "{A}[{i} % 3] = {f}", "{A}[idx] = {n}", "{A}[{a} > {n}] = {f}", "{M} -= {m}", "{M}[1] = {a}"),
    *("{M}[:, 2] += {n}", "np.fill_diagonal({M}, {f})", "np.add({a}, {a}, {A})"),
]


class _Writer:
    def __init__(self, seed, kinds):
        self.random, self.kinds = random.Random(seed), kinds
        self.variables = {kind: [] for kind in EXPRESSIONS}

    def has_holes_for(self, template):
        return all(f"{{{kind}}}" not in template.lower() for kind in EXPRESSIONS if kind not in self.kinds)

    def fill(self, template, depth):
        first, *pieces = template.split("{")
        return first + "".join(self.expression(piece[0], depth) + piece[2:] for piece in pieces)

    def expression(self, kind, depth):
        if kind.isupper():
            return self.random.choice(self.variables[kind.lower()])
        kind = self.random.choice("fib") if kind == "n" else kind
        if depth == 0 or self.random.random() < 0.2:
            return self.random.choice(LEAVES[kind] + 3 * self.variables[kind])
        return self.fill(self.random.choice(list(filter(self.has_holes_for, EXPRESSIONS[kind]))), depth - 1)

    def definition(self, kind):
        value, name = self.expression(kind, 2), f"{kind}{len(self.variables[kind])}"
        self.variables[kind].append(name)
        return f"{name} = {value}"

    def change(self):
        line = self.fill(self.random.choice(list(filter(self.has_holes_for, CHANGES))), 1)
        header = self.random.choice(["", "", "if {b}:\n    ", "for _ in range(3):\n    "])
        return self.fill(header, 1) + line


def random_program(seed, kinds):
    """The body of a function for `programs.function_of`, with variables of these kinds, and its results."""
    writer = _Writer(seed, kinds)
    lines = [writer.definition(kind) for kind in reversed(kinds)]
    for _ in range(writer.random.randint(1, 4)):
        lines += [writer.definition(writer.random.choice(kinds)), writer.change()]
    forms = {"a": "np.arctan({} @ v)", "m": "np.arctan(np.sum({} * (v + 1)))", "i": "int({}) % 1009 / 1009"}
    terms = [forms.get(kind, "math.atan({})").format(name) for kind in kinds for name in writer.variables[kind]]
    return "\n".join([*lines, " + ".join(["100.0", *terms])])


def random_points(seed, count):
    """Far from the origin. The floats have few digits, so that sums and products round alike in any order."""
    choose = random.Random(seed).choice
    floats = [-4096.5, -37.25, -2.0, 0.0, 0.75, 3.0, 11.5, 1024.0]
    integers = [-(2**62), -1000, -3, -1, 0, 1, 2, 19, 64, 2**31 + 1, 2**53 + 1]
    return [
        {
            **{"x": choose(floats), "y": choose(floats), "k": choose(integers[1:-2]), "j": choose(integers)},
            **{"v": [choose(floats[1:-1]) for _ in range(3)], "idx": [choose([-1, 0, 1, 2]) for _ in range(3)]},
        }
        for _ in range(count)
    ]
