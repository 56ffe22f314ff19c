"""Chooses the kind of a trial's program."""

from .arrays import ArrayWriter
from .expressions import Writer
from .images import ImageWriter

# Besides the workspace and the threads. Programs with more take long to compile.
MOST_ARGUMENTS = 61


def _arguments_of(expression):
    shapes = [*(operand.shape for operand in expression.operands.values()), *expression.results]
    return len(expression.parts) + sum(max(len(shape), 1) for shape in shapes)


def draw_expression(draw):
    writer = draw.weighted({Writer: 42, ArrayWriter: 40, ImageWriter: 18})
    while _arguments_of(expression := writer(draw).write()) > MOST_ARGUMENTS:
        pass
    return expression
