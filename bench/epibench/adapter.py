"""Writes the C file that presents a program's kernels as bench/Adapter.h describes."""

from collections.abc import Collection

from .programs import Operand, Program, Stage

_SIZES = {"B": "call->batch", "M": "call->m", "K": "call->k", "N": "call->n", "G": "call->groups"}


def stage_names(program: Program) -> list[str]:
    return [f"stage{index}" for index in range(len(program.stages))]


def _array(operand: Operand) -> list[str]:
    """The pointer, and a stride for each dimension but the last."""
    sizes = [_SIZES[letter] for letter in operand.sizes]
    if operand.is_weight:
        sizes[-1] = "call->weightStride"
    return [
        f"(void *)call->{operand.member}",
        *(" * ".join(sizes[i:]) for i in range(1, len(sizes))),
    ]


def _packed(operand: Operand) -> str:
    return "call->" + operand.member.replace("weights", "packed")


def _sizes(stage: Stage, static: Collection[str], only_of: Operand | None = None) -> list[str]:
    named = dict.fromkeys("".join(item.sizes for item in stage.operands))
    letters = [letter for letter in named if letter not in static]
    return [_SIZES[letter] for letter in letters if not only_of or letter in only_of.sizes]


def _call(function: str, *arguments: str) -> str:
    return f"{function}({', '.join(arguments)})"


def _largest(signature: str, calls: list[str]) -> str:
    body = "".join(f"  if ({call} > bytes)\n    bytes = {call};\n" for call in calls)
    return f"size_t {signature} {{\n  size_t bytes = 0;\n{body}  return bytes;\n}}\n"


def _in_sequence(signature: str, calls: list[str]) -> str:
    body = "".join(f"  if (status == 0)\n    status = {call};\n" for call in calls)
    return f"int {signature} {{\n  int status = 0;\n{body}  return status;\n}}\n"


def write_adapter(program: Program, pack: bool, static: Collection[str]) -> str:
    names = stage_names(program)
    workspace_sizes, packed_sizes, packs, runs = [], [], [], []
    for name, stage in zip(names, program.stages, strict=True):
        arguments = _sizes(stage, static)
        workspace_sizes.append(_call(f"{name}_workspace_size", *arguments, "threadCount"))
        for operand in stage.operands:
            if operand.constant:
                continue
            if not (pack and operand.is_weight):
                arguments += _array(operand)
                continue
            packer, sizes = f"{name}_pack_{operand.name}", _sizes(stage, static, operand)
            packed_sizes.append(_call(f"{packer}_size", *sizes))
            packs.append(_call(packer, *sizes, *_array(operand), _packed(operand)))
            arguments.append(_packed(operand))
        arguments += _array(Operand("out", stage.result_sizes, "out"))
        arguments += ["call->workspace", "call->workspaceBytes", "call->threads"]
        runs.append(_call(name, *arguments))

    parameter = "const struct BenchCall *call"
    return "\n".join(
        [
            *(f'#include "{header}.h"' for header in ["Adapter", *names]),
            _largest(f"benchWorkspaceSize({parameter}, int threadCount)", workspace_sizes),
            _largest(f"benchPackedSize({parameter})", packed_sizes),
            _in_sequence(f"benchPack({parameter})", packs),
            _in_sequence(f"benchRun({parameter})", runs),
        ]
    )
