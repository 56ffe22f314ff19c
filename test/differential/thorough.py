"""The thorough trial: any target, through the kernel suite's harness, against two oracles."""

import contextlib
import shutil

import support
from harness import AT_END, ELSEWHERE, Pool, Status, toolchain
from harness.kernel import Kernel
from harness.program import evaluate
from harness.schedule import tiles_of_each_product
from support import assert_same_bits, epifuse

from . import meaning
from .draw import Draw
from .programs import draw_expression
from .scalar import ScalarLowering
from .settings import draw_settings
from .sizes import draw_sizes, work_of
from .trial import SMALL_WORK, Trial

CALLS = 10
LARGE_WORK = {"native": 2**23, "emulated": 2**21}
# These also go through `epifuse verify`, which takes as long as several trials.
VERIFIED_SHARE = 0.02


class ThoroughTrial(Trial):
    kind = "thorough"

    def __init__(self, seed):
        draw = Draw(seed)
        expression = draw_expression(draw)
        settings = draw_settings(draw, expression)
        large_work = LARGE_WORK["native" if toolchain.is_native(settings.target) else "emulated"]
        super().__init__(seed, draw, expression, settings, large_work)
        self.kernel = None

    def __str__(self):
        return str(self.kernel)

    def _compile(self):
        if self.kernel:
            shutil.rmtree(self.kernel.folder)
        settings = self.settings
        details = settings.words, settings.packed, self.constants, "kernel"
        self.kernel = Kernel(self.program, settings.target, *details)
        return self.kernel.planned

    def _call_out_of_range(self, runner, scalar, sizes, operands, layout, pool):
        """Both the kernel and the scalar lowering must refuse what NumPy refuses."""
        if not (spoiled := self._spoil_an_index(sizes, operands)):
            return
        operands = operands | spoiled
        statuses = runner.status_of(operands, layout, pool=pool), scalar(sizes, operands)[0]
        where = f"on {runner.machine} at {sizes}, {layout}, {pool}, with {spoiled}"
        assert statuses == (Status.INDEX_OUT_OF_RANGE,) * 2, f"the statuses are {statuses} {where}"
        self.counts["calls with an index out of range"] += 1

    def _call(self, runner, packer, scalar, budget):
        draw, expression, schedules = self.draw, self.expression, tiles_of_each_product(runner)
        is_large = budget > SMALL_WORK
        fills = is_large and draw.chance(0.75)
        sizes = draw_sizes(draw, expression, self.static, budget, schedules, fills_budget=fills)
        operands = self._operands(sizes)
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
            self._assert_right(ours, right, f"{name}: the kernel against both oracles {where}")
        self._count_call(
            sizes, expected, self._reached(runner, schedules, sizes, options, expected)
        )
        if draw.chance(0.3):
            self._call_out_of_range(runner, scalar, sizes, operands, layout, options.get("pool"))
        return work_of(expression, sizes)

    def _reached(self, runner, schedules, sizes, options, results):
        depths = [evaluate(extents, sizes)[-1] for extents in self.expression.products]
        block = schedules[0].block_depth if len(schedules) == 1 else 0
        return {
            f"calls on {runner.machine}": True,
            "calls that split K": any(x.size for x in results)
            and 0 < block < max(depths, default=0),
            "calls of several tasks": runner.reply.most_tasks > 1,
            "calls in place": "in_place" in options,
            "calls that append in place": "appends" in options,
            "calls packed at another vector length": "packed" in options,
        }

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
        shutil.rmtree(kernel.folder)
