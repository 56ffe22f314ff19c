"""Draws what a program is compiled for, and how."""

import re
from dataclasses import dataclass, field

TARGETS = {
    "host": 16,
    "x86-64-v3": 10,
    "x86-64-v4": 3,
    "riscv64": 29,
    "riscv32": 12,
    "aarch64": 14,
    "aarch64-sve": 16,
}
# Each brings other instructions or another tuning, or takes the vectors away.
REFINEMENTS = {
    "x86-64-v3": ["--cpu haswell"],
    "riscv64": [
        *(f"--cpu {cpu}" for cpu in ("spacemit-x60", "sifive-x280", "sifive-x390", "sifive-p670")),
        "--march rv64gcv_zvfh_zvfbfwma",
        "--march rv64gc",
        "--cpu sifive-u74",
    ],
    "riscv32": ["--march rv32imafc_zve32f_zvfh", "--march rv32imafc"],
    "aarch64": ["--cpu neoverse-n1", "--cpu neoverse-v1"],
    "aarch64-sve": ["--cpu neoverse-v1", "--cpu neoverse-v2"],
}


@dataclass
class Settings:
    target: str
    options: dict = field(default_factory=dict)
    packed: list = field(default_factory=list)
    constant: list = field(default_factory=list)
    static: list = field(default_factory=list)

    @property
    def words(self):
        return [str(word) for pair in self.options.items() for word in pair if word is not None]


def _options(draw, expression, target):
    options = {}
    if target in REFINEMENTS and draw.chance(0.4):
        options |= [draw.choice(REFINEMENTS[target]).split()]
    if draw.chance(0.45):
        options["--edges"] = draw.choice(["static", "dynamic", "padded"])
    if draw.chance(0.2):
        rows, columns = (draw.choice([draw.magnitude(1, 100), 16, 64]) for _ in range(2))
        options["--tile"] = f"{rows}x{columns}"
    if draw.chance(0.3):
        options["--max-workspace"] = 0 if draw.chance(0.15) else draw.magnitude(256, 2**17)
    if expression.sums_only_operands and draw.chance(0.1):
        options["--reassociate"] = None
    return options


def draw_settings(draw, expression, target=None):
    target = target or draw.weighted(TARGETS)
    settings = Settings(target, _options(draw, expression, target))
    usual = draw.weighted({"plain": 45, "packed": 35, "constant": 20})
    for name, operand in expression.operands.items():
        form = usual if draw.chance(0.9) else draw.choice(["plain", "packed", "constant"])
        if operand.role != "weights":
            # A model's biases and scales are constant if its weights are.
            follows = usual == "constant" and len(operand.shape) < 2 + (operand.role == "scales")
            form = draw.weighted({"plain": 94, "packed": 3, "constant": 200 if follows else 3})
        if form == "constant":
            settings.constant.append(name)
        elif (form == "packed" and len(operand.shape) > 1) or operand.kind == "i4":
            settings.packed.append(name)
    share = draw.weighted({0: 50, 0.5: 30, 1: 20})
    needed = {size for name in settings.constant for size in expression.operands[name].shape}
    # An index that is a constant has to stay inside its table.
    for name in settings.constant:
        if expression.operands[name].role == "index":
            needed |= set(re.findall(r"[A-Z]\w*", str(expression.operands[name].depth)))
    settings.static = [size for size in expression.parts if draw.chance(share) or size in needed]
    return settings
