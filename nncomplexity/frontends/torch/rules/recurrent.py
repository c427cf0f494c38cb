"""RNN, GRU and LSTM layers and cells."""

from collections.abc import Iterator
from math import prod
from typing import Any

from nncomplexity.frontends.torch.rules.call import Operand, TorchCall, rule
from nncomplexity.graph import Role
from nncomplexity.graph import operations as op

LAYERS = "lstm gru rnn_tanh rnn_relu"


def _layer(call: TorchCall, steps: int, of_input: Operand, of_state: Operand) -> Iterator[op.Operation]:
    cell: Any = call.name.partition("_")[0]
    yield op.Recurrence(
        cell, steps, of_input.shape[1], of_state.shape[1], of_input.position, of_state.position
    )


def _projected_layer(steps: int, matrices: list[Operand]) -> Iterator[op.Operation]:
    for matrix in matrices:
        yield op.Contraction(1, steps, matrix.shape[1], matrix.shape[0], None, matrix.position)
    yield op.Elementwise("product", 3 * steps * matrices[2].shape[1])


@rule(LAYERS, params=Role.WEIGHT, batch_sizes=Role.SHAPE)
def _layers(call: TorchCall) -> Iterator[op.Operation]:
    steps = prod(call.first.shape[:-1])
    matrices = [operand for operand in call["params"] if len(operand.shape) == 2]
    each = len(matrices) // (call["num_layers"] * (1 + call["bidirectional"]))
    for start in range(0, len(matrices), each):
        if each == 2:
            yield from _layer(call, steps, *matrices[start : start + 2])
        else:
            yield from _projected_layer(steps, matrices[start : start + 3])


@rule(
    "lstm_cell gru_cell rnn_tanh_cell rnn_relu_cell",
    w_ih=Role.WEIGHT,
    w_hh=Role.WEIGHT,
    b_ih=Role.BIAS,
    b_hh=Role.BIAS,
)
def _cell(call: TorchCall) -> Iterator[op.Operation]:
    yield from _layer(call, prod(call.first.shape[:-1]), call["w_ih"], call["w_hh"])
