"""`opmatrix judge`: run backends on the user's own input, or judge a saved result."""

import argparse
import ast
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from rich.console import Console

from opmatrix.cli.array_files.reading import SavedArray, cast_values, has_array_suffix, read_arrays
from opmatrix.cli.array_files.saved_dtypes import check_operand, interpret_result
from opmatrix.cli.options import add_backends, add_profile, add_timeout, name_list, profile_from
from opmatrix.cli.single import investigate_worst, overall, report
from opmatrix.cli.terminal import open_console, print_field
from opmatrix.opdb.calls import Call
from opmatrix.opdb.dtypes import FLOATS, Array, DType, find_dtype
from opmatrix.opdb.judge import Question
from opmatrix.opdb.names import UsageError
from opmatrix.opdb.operator import Operator, operand_type
from opmatrix.opdb.parameters import parameter_of
from opmatrix.opdb.registry import find_operator, lookup, operator_named
from opmatrix.runners.call_evidence import find_evidence_gap
from opmatrix.runners.execution import Returned
from opmatrix.runners.given import given_call, given_outputs
from opmatrix.runners.isolation.supervisor import Supervisor
from opmatrix.runners.loading import is_file
from opmatrix.runners.trial import Bench, Finding, Trial

_LONGEST_VALUE = 1000
_WORDS = {"true": True, "false": False, "none": None}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s OP FILE... [NAME=VALUE]... --backend B... [options]"
    parser.add_argument(
        "words",
        nargs="*",
        action="extend",
        default=[],
        metavar="OP FILE NAME=VALUE",
        help="the operator, its tensors in order, and other arguments such as dim=-1 or bias=b.npy",
    )
    add_backends(
        parser, required=False, until=lambda word: has_array_suffix(word) or _is_of_call(word)
    )
    parser.add_argument(
        "--got",
        action=name_list(list, until=_is_of_call),
        nargs="+",
        default=[],
        metavar="FILE",
        help="judge these saved results",
    )
    parser.add_argument("--dtype", help="cast the operands to this first")
    parser.add_argument(
        "--flush-subnormals", action="store_true", help="what gave --got flushes subnormals"
    )
    add_profile(parser)
    add_timeout(parser)
    parser.epilog = (
        "A FILE is .npy, .npz, .pt or .safetensors. FILE:NAME is one tensor of several. Append "
        ":bits=DTYPE to reinterpret its bits, or :cast=DTYPE to convert its values."
    )


def main(options: argparse.Namespace) -> int:
    if len(options.words) < 2:
        raise UsageError("name an operator and its input, as in `opmatrix judge exp x.npy`")
    if not (options.backends or options.got):
        raise UsageError("name a backend with --backend, or a saved result with --got")
    op = find_operator(options.words[0])
    files: dict[int, SavedArray] = {}  # by the `id` of its array
    call = _read_call(op, options.words[1:], files)
    call = _cast_operands(call, find_dtype(options.dtype) if options.dtype else None, files)
    call = given_call(op, (), {**op.implied_by(options.words[0]), **call.arguments})
    console, statuses = open_console(), []
    if options.got:
        operand_files = [] if options.dtype else list(files.values())
        statuses.append(_judge_saved_results(console, call, operand_files, options))
    for spec in options.backends:
        with Supervisor(spec, options.timeout) as executor:
            dtype = operand_type(op.operands(call.arguments)).name
            bench = Bench(executor, dtype, profile_from(options, executor.target))
            trial = bench.attempt(bench.ask(call))
            finding = investigate_worst(bench, trial)
            statuses.append(
                report(console, executor.target.backend, trial, finding, find_evidence_gap)
            )
    return overall(statuses)


def _judge_saved_results(
    console: Console, call: Call, operand_files: Sequence[SavedArray], options: argparse.Namespace
) -> int:
    question = Question(call, profile_from(options), FLOATS if options.flush_subnormals else ())
    arrays, notes = [], []
    for index, saved in enumerate(x for word in options.got for x in read_arrays(word)):
        array, note = saved.array, None
        if index < len(question.signature) and not question.problem.may_return(index, array.dtype):
            array, note = interpret_result(saved, question.signature[index][0], operand_files)
        arrays.append(array)
        notes += [note] if note else []
    outputs, omitted_operands = given_outputs(arrays, question)
    trial = Trial(question, Returned(outputs))
    finding = None if trial.ok else Finding.from_trial(trial, trial.cause)
    find_gap = partial(find_evidence_gap, omitted_operands=omitted_operands)
    status = report(console, ", ".join(options.got), trial, finding, find_gap)
    for note in notes:
        print_field(console, "file", note)
    return status


def _is_named(word: str) -> bool:
    name, equals, _ = word.partition("=")
    return bool(equals) and name.strip().isidentifier() and not is_file(word)


def _is_of_call(word: str) -> bool:
    return _is_named(word) or (lookup(word) is not None and not is_file(word))


def _read_call(op: Operator, words: list[str], files: dict[int, SavedArray]) -> Call:
    """Adds each array that it reads to `files`."""

    def read_word(word: str) -> list[Array]:
        saved_arrays = read_arrays(word)
        files.update({id(saved.array): saved for saved in saved_arrays})
        return [saved.array for saved in saved_arrays]

    positional, named = [], dict[str, Any]()
    for word in words:
        if _is_named(word):
            name, _, text = map(str.strip, word.partition("="))
            if has_array_suffix(text):
                arrays = read_word(text)
                named[name] = arrays if arrays[1:] else arrays[0]
            else:
                named[name] = _parse_value(text)
        elif has_array_suffix(word) or is_file(word.partition(":")[0]) or is_file(word):
            positional += read_word(word)
        else:
            raise UsageError(
                f"there is no file {word}; other arguments of {op.name}{op.signature} "
                "go by name, as NAME=VALUE"
            )
    free = [name for name in op.signature.parameters if name in op.tensors and name not in named]
    if free in (["tensors"], ["operands"]):
        return Call(op.name, {free[0]: positional, **named})
    if len(positional) > len(free):
        raise UsageError(f"{op.name}{op.signature} has no use for {len(positional)} tensors")
    return Call(op.name, dict(zip(free, positional, strict=False)) | named)


def _parse_value(text: str) -> Any:
    if len(text) > _LONGEST_VALUE:
        raise UsageError(f"a value has at most {_LONGEST_VALUE} characters")
    for parse in (ast.literal_eval, float):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return parse(text)
    return _WORDS.get(text.casefold(), text.casefold())


def _cast_operands(call: Call, dtype: DType | None, files: Mapping[int, SavedArray]) -> Call:
    """Raises UsageError for a file whose dtype is ambiguous, even if `dtype` is None."""
    operands = operator_named(call.op).operands(call.arguments)

    def cast_array(label: str, array: Array) -> Array:
        is_numeric = np.can_cast(array.dtype, np.clongdouble)
        cast_dtype = dtype if parameter_of(label) in operands and is_numeric else None
        check_operand(files[id(array)], cast_dtype)
        return array if cast_dtype is None else cast_values(label, array, cast_dtype)

    return call.map_arrays(cast_array)
