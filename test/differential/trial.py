"""One seed: a program, one way to compile it, and a dozen calls."""

import contextlib
import re
import shlex
import shutil
import sys
from collections import Counter
from pathlib import Path

import numpy as np

import support
from harness import AT_END, ELSEWHERE, Pool, Program, Status, toolchain
from harness.kernel import Kernel
from harness.program import evaluate
from harness.schedule import tiles_of_each_product
from support import DTYPES, assert_same_bits, epifuse

from . import meaning
from .draw import Draw
from .programs import draw_expression
from .scalar import ScalarLowering
from .settings import draw_settings
from .sizes import draw_sizes, meet_needs, work_of
from .values import MIXTURES, draw_values, spoil_an_index

CALLS = 10
# The work of one call, in multiply-adds. A second thread starts to pay at 2^19 or 2^20.
SMALL_WORK = 2**17
LARGE_WORK = {"native": 2**23, "emulated": 2**21}
# These also go through `epifuse verify`, which takes as long as several trials.
VERIFIED_SHARE = 0.02


def replay_command(seed):
    return shlex.join([sys.executable, str(Path(__file__).with_name("run.py")), str(seed)])


def _kind_of(array):
    return next(kind for kind, dtype in DTYPES.items() if array.dtype == dtype)


class Trial:
    def __init__(self, seed):
        self.seed, self.draw = seed, Draw(seed)
        self.expression = draw_expression(self.draw)
        self.settings = draw_settings(self.draw, self.expression)
        # What the program has, and what its calls reached.
        self.features, self.counts = set(self.expression.features), Counter()
        is_native = toolchain.is_native(self.settings.target)
        self.large_work = LARGE_WORK["native" if is_native else "emulated"]
        self.kernel = None
        self._draw_what_is_static()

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
        operands = self.expression.operands
        return {
            name: draw_values(self.draw, operands[name], sizes, mixture, exact_sums=exact)
            for name in names
        }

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

    def _plan(self, program):
        """A cap on the workspace that is refused is raised to what the refusal asks for."""
        settings = self.settings
        while True:
            details = settings.words, settings.packed, self.constants, "kernel"
            self.kernel = Kernel(program, settings.target, *details)
            try:
                return self.kernel.planned
            except AssertionError as error:
                needs = re.findall(r"is too small: this product needs (\d+) bytes", str(error))
                if not needs:
                    raise
                needed = max(map(int, needs))
                assert needed > settings.options["--max-workspace"], error
                settings.options["--max-workspace"] = needed
                shutil.rmtree(self.kernel.folder)

    def _call_out_of_range(self, runner, scalar, sizes, operands, layout, pool):
        """Both the kernel and the scalar lowering must refuse what NumPy refuses."""
        expression = self.expression
        names = [name for name, x in expression.operands.items() if x.role == "index"]
        needed = meaning.needed_names(expression.source) - self.constants.keys()
        names = [name for name in names if name in needed]
        shapes = [*expression.between, *(x.shape for x in expression.operands.values())]
        if not names or any(0 in evaluate(shape, sizes) for shape in shapes):
            return
        name = self.draw.choice(names)
        spoiled = spoil_an_index(self.draw, expression.operands[name], operands[name], sizes)
        if spoiled is None:
            return
        operands = operands | {name: spoiled}
        statuses = runner.status_of(operands, layout, pool=pool), scalar(sizes, operands)[0]
        where = f"on {runner.machine} at {sizes}, {layout}, {pool}, with {name} = {spoiled}"
        assert statuses == (Status.INDEX_OUT_OF_RANGE,) * 2, f"the statuses are {statuses} {where}"
        self.counts["calls with an index out of range"] += 1

    def _call(self, runner, packer, scalar, budget):
        draw, expression, schedules = self.draw, self.expression, tiles_of_each_product(runner)
        is_large = budget > SMALL_WORK
        fills = is_large and draw.chance(0.75)
        sizes = draw_sizes(draw, expression, self.static, budget, schedules, fills_budget=fills)
        names = [name for name in expression.operands if name not in self.constants]
        operands = self._values(names, sizes) | self.constants
        expected = meaning.evaluate(expression.source, operands)

        options, layout = {}, draw.choice(AT_END + ELSEWHERE)
        if draw.chance(0.8 if work_of(expression, sizes) > SMALL_WORK else 0.2):
            options["pool"] = Pool(draw.choice([1, 2, 2, 3, 4, 7, 64]), reverse=draw.chance(0.5))
        if self.kernel.appendable and draw.chance(0.6):
            options["appends"] = self.kernel.appendable
        taken = {name for pair in options.get("appends", []) for name in pair}
        pairs = [pair for pair in self.kernel.overwritable if taken.isdisjoint(pair)]
        if pairs and draw.chance(0.4):
            options["in_place"] = draw.choice(pairs)
        if packer is not runner and self.kernel.packed and draw.chance(0.3):
            packer.memory.clear()
            options["packed"] = {x: packer.pack(x, operands[x]) for x in self.kernel.packed}
        actual = runner.run(operands, layout, **options)

        shown = {key: value for key, value in options.items() if key != "packed"}
        where = f"on {runner.machine} at {sizes}, {layout}, {shown}"
        actual = actual if isinstance(actual, tuple) else [actual]
        status, lowered_results = scalar(sizes, operands)
        assert status == Status.OK, f"the scalar lowering returns {status} {where}"
        compared = zip(actual, lowered_results, expected, strict=True)
        for name, (ours, lowered, right) in zip(runner.program.results, compared, strict=True):
            assert_same_bits(lowered, right, f"{name}: the scalar lowering against NumPy {where}")
            assert_same_bits(ours, right, f"{name}: the kernel against both oracles {where}")
        self._count_call(runner, schedules, sizes, options, expected)
        if draw.chance(0.3):
            self._call_out_of_range(runner, scalar, sizes, operands, layout, options.get("pool"))
        return work_of(expression, sizes)

    def _count_call(self, runner, schedules, sizes, options, results):
        depths = [evaluate(extents, sizes)[-1] for extents in self.expression.products]
        block = schedules[0].block_depth if len(schedules) == 1 else 0
        elements = np.concatenate([result.astype(np.float32).ravel() for result in results])
        reached = {
            "calls": True,
            f"calls on {runner.machine}": True,
            "calls with a size of 0": 0 in sizes.values(),
            "calls that split K": elements.size and 0 < block < max(depths, default=0),
            "calls of several tasks": runner.reply.most_tasks > 1,
            "calls in place": "in_place" in options,
            "calls that append in place": "appends" in options,
            "calls packed at another vector length": "packed" in options,
            # A result that is all NaN or all 0 would hide a wrong sum.
            "calls with varied results": len(np.unique(elements[:256])) > 2,
        }
        self.counts.update(name for name, happened in reached.items() if happened)

    def _execute(self):
        draw, kernel = self.draw, self.kernel
        machines = draw.sample(kernel.machines, min(2, len(kernel.machines)))
        with contextlib.ExitStack() as stack:
            scalar = stack.enter_context(contextlib.closing(ScalarLowering(kernel)))
            runners = [stack.enter_context(kernel.start(machine.vlen)) for machine in machines]
            # Large static sizes leave time for fewer calls.
            work = 0
            for number in range(CALLS):
                budget = self.large_work if number == 2 else SMALL_WORK
                work += self._call(runners[0], runners[-1], scalar, budget)
                runners.reverse()
                if work > 2 * self.large_work:
                    break
        if draw.chance(VERIFIED_SHARE) and kernel.target not in support.NOT_EXECUTED:
            self.features.add("epifuse verify")
            length = [] if kernel.scalar_core else machines[0].options[2:]
            words = [*kernel.arguments[1:], *length, "--seed", self.seed]
            epifuse("verify", *words, cwd=kernel.folder)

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
            self._plan(self._program())
            self._execute()
        except Exception as error:
            notes = [*getattr(error, "__notes__", []), str(self.kernel)]
            lines = [str(error), *notes, f"Replay with: {replay_command(self.seed)}"]
            raise AssertionError("\n".join(lines)) from error
        shutil.rmtree(self.kernel.folder)
