"""One seed: a program, one way to compile it, and some calls. Both kinds of trial share this."""

import hashlib
import re
import shlex
import sys
from collections import Counter
from pathlib import Path

import numpy as np

from harness import Program
from harness.program import evaluate
from support import DTYPES, assert_same_bits

from . import meaning
from .sizes import draw_sizes, meet_needs
from .values import MIXTURES, draw_values, spoil_an_index

# The work of one call, in multiply-adds. A second thread starts to pay at 2^19 or 2^20.
SMALL_WORK = 2**17


def _kind_of(array):
    return next(kind for kind, dtype in DTYPES.items() if array.dtype == dtype)


class Trial:
    """A subclass has a `kind`, can `_compile` and `_execute`, and prints as what it compiles."""

    def __init__(self, seed, draw, expression, settings, large_work):
        self.seed, self.draw, self.expression, self.settings = seed, draw, expression, settings
        # What the program has, and what its calls reached.
        self.features, self.counts = set(expression.features), Counter()
        self.large_work, self.program = large_work, None
        self.has_tiny_values = False
        self._draw_what_is_static()

    @property
    def replay_command(self):
        script = Path(__file__).with_name("run.py")
        return shlex.join([sys.executable, str(script), "--kind", self.kind, str(self.seed)])

    @property
    def digest(self):
        """Equal for two trials of the same text and the same types."""
        text = " ".join([self.program.source, *sorted(self.program.operand_shapes.split())])
        return hashlib.sha256(text.encode()).hexdigest()[:16]

    def _draw_what_is_static(self):
        draw, expression, settings = self.draw, self.expression, self.settings
        is_large = draw.chance(0.2)
        budget = self.large_work if is_large else SMALL_WORK
        sizes = draw_sizes(draw, expression, {}, budget, fills_budget=is_large)
        self.static = {size: sizes[size] for size in settings.static}
        self.constants = self._values(settings.constant, sizes)
        for name, values in self.constants.items():
            # A constant whose elements are all equal is folded in other ways.
            if values.size and draw.chance(0.1):
                self.constants[name] = np.full_like(values, values.flat[0])

    def _values(self, names, sizes):
        mixture, exact = self.draw.weighted(MIXTURES), "--reassociate" in self.settings.options
        if self.expression.must_be_finite and "special" in mixture:
            mixture = "ordinary"
        self.has_tiny_values |= mixture == "tiny"
        operands = self.expression.operands
        return {
            name: draw_values(self.draw, operands[name], sizes, mixture, exact_sums=exact)
            for name in names
        }

    def _operands(self, sizes):
        names = [name for name in self.expression.operands if name not in self.constants]
        return self._values(names, sizes) | self.constants

    def _assert_right(self, ours, right, context):
        if self.expression.must_be_finite and self.has_tiny_values:
            # A sum that has underflowed to -0 keeps its sign if the last keys are skipped.
            ours = np.where((ours == 0) & (right == 0), right, ours)
        assert_same_bits(ours, right, context)

    def _program(self):
        def describe(name, shape, kind):
            return f"{name}={'x'.join(map(str, evaluate(shape, self.static)))}:{kind}"

        expression, operands = self.expression, self.expression.operands.items()
        sizes = meet_needs(expression, dict.fromkeys(expression.parts, 1))
        zeros = {name: np.zeros(evaluate(x.shape, sizes), DTYPES[x.kind]) for name, x in operands}
        kinds = map(_kind_of, meaning.evaluate(expression.source, zeros))
        return Program(
            expression.source,
            " ".join(describe(name, each.shape, each.kind) for name, each in operands),
            " ".join(map(describe, ["out", "out1", "out2"], expression.results, kinds)),
            None,
        )

    def _compile_with_enough_workspace(self):
        """A cap on the workspace that is refused is raised to what the refusal asks for."""
        options = self.settings.options
        while True:
            try:
                return self._compile()
            except (AssertionError, ValueError) as error:
                needs = re.findall(r"is too small: this product needs (\d+) bytes", str(error))
                if not needs:
                    raise
                needed = max(map(int, needs))
                assert needed > options["--max-workspace"], error
                options["--max-workspace"] = needed

    def _spoil_an_index(self, sizes, operands):
        """A dict of one operand with an index that NumPy would refuse, or None."""
        expression = self.expression
        names = [name for name, x in expression.operands.items() if x.role == "index"]
        needed = meaning.checked_indices(expression.source) - self.constants.keys()
        names = [name for name in names if name in needed]
        shapes = [*expression.between, *(x.shape for x in expression.operands.values())]
        if not names or any(0 in evaluate(shape, sizes) for shape in shapes):
            return None
        name = self.draw.choice(names)
        spoiled = spoil_an_index(self.draw, expression.operands[name], operands[name], sizes)
        return None if spoiled is None else {name: spoiled}

    def _count_call(self, sizes, results, reached):
        elements = np.concatenate([result.astype(np.float32).ravel() for result in results])
        reached |= {
            "calls": True,
            "calls with a size of 0": 0 in sizes.values(),
            # A result that is all NaN or all 0 would hide a wrong sum.
            "calls with varied results": len(np.unique(elements[:256])) > 2,
        }
        self.counts.update(name for name, happened in reached.items() if happened)

    def _note_features(self):
        settings, source = self.settings, self.expression.source
        is_mixed = len(settings.static) < len(self.expression.parts)
        self.features |= {
            f"target {settings.target}",
            f"--edges {settings.options.get('--edges', 'auto')}",
            *(settings.options.keys() - {"--edges"}),
            *(["--pack"] if settings.packed else []),
            *(["constants"] if settings.constant else []),
            f"{'dynamic' if not settings.static else 'mixed' if is_mixed else 'static'} sizes",
            *(f"{name}()" for name in re.findall(r"(\w+)\(", source)),
            *(
                f"{x.kind} weights"
                for x in self.expression.operands.values()
                if x.role == "weights"
            ),
        }

    def run(self):
        """Raises an AssertionError that ends in the command to replay it."""
        self._note_features()
        try:
            self.program = self._program()
            self._compile_with_enough_workspace()
            self._execute()
        except Exception as error:
            notes = [*getattr(error, "__notes__", []), str(self)]
            lines = [str(error), *notes, f"Replay with: {self.replay_command}"]
            raise AssertionError("\n".join(lines)) from error
