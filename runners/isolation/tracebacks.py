"""Exceptions and process output, cut down to what concerns the author of a kernel."""

import os
import re
import site
import sysconfig
import traceback
from pathlib import Path

_LONGEST_SUMMARY = 300
_LONGEST_DETAIL = 4000
_MOST_LINES = 30
_MAX_FRAMES = 8
_MAX_OUTPUT = 2 * _LONGEST_DETAIL

_RUNNERS = Path(__file__).parents[1]
_HARNESS = (
    "<frozen ",
    *(str(_RUNNERS / name) for name in ("isolation", "invocation.py", "loading.py", "backend.py")),
    *(str(_RUNNERS / name) for name in ("arrays.py", "fp_environment.py", "identity")),
    str(_RUNNERS / "backends" / "native"),
    str(_RUNNERS.parent / "opdb"),
)
_LIBRARIES = (sysconfig.get_path("stdlib"), *site.getsitepackages())
_LAST_WORDS = "opmatrix saw: "
_FRAME = re.compile(r'  File "(.*)", line \d+ in ')
_NATIVE_FRAME = re.compile(r'  Binary file "(.*?)"[^\[]*')  # without its address
_INTERPRETER_BINARY = re.compile(
    r"(^|/)((lib)?python[^/]*|libc\.so[^/]*|libffi[^/]*|_ctypes\.[^/]*)$"
)
_DUMP_HEADINGS = (
    *(
        "Fatal Python error: ",
        "Stack (most recent call first)",
        "Current thread",
        "  <truncated rest of calls>",
    ),
    *("Extension modules: ", _LAST_WORDS),
)


def summarize(error: BaseException) -> str:
    """One line, such as "ValueError: bad shape"."""
    text = traceback.format_exception_only(type(error), error)
    if isinstance(error, SyntaxError):
        text = text[-1:]
    return one_line(text[0])


def one_line(text: str) -> str:
    line = _encodable(text).strip().partition("\n")[0]
    return line if len(line) <= _LONGEST_SUMMARY else f"{line[:_LONGEST_SUMMARY]}..."


def user_frames(error: BaseException) -> list[traceback.FrameSummary]:
    """The frames in the user's own files or, if there are none, in the library that raised."""
    frames = traceback.extract_tb(error.__traceback__)
    foreign = [frame for frame in frames if not frame.filename.startswith(_HARNESS)]
    return [frame for frame in foreign if not frame.filename.startswith(_LIBRARIES)] or foreign


def user_traceback(error: BaseException) -> str:
    frames = traceback.StackSummary.from_list(user_frames(error)).format()
    message = "".join(traceback.format_exception_only(type(error), error))
    text = "".join(frames)[-_LONGEST_DETAIL:] + message[:_LONGEST_DETAIL]
    return _encodable(text).rstrip()


def last_words(cause: str, detail: str) -> None:
    """Say why this process is about to crash."""
    os.write(2, _encodable(f"\n{_LAST_WORDS}{cause}\n{detail}\n").encode())


def with_last_words(ending: str, output: str) -> str:
    words = re.search(f"^{_LAST_WORDS}(.*)", output, re.MULTILINE)
    return f"{ending}: {one_line(words[1])}" if words else ending


def last_output(output: str) -> str:
    """The user's frames of a fault handler's dump, then the last prints, then the native frames."""
    frames, printed, native_frames = [], [], []
    for line in output.splitlines():
        if frame := _FRAME.match(line):
            if not frame[1].startswith(_HARNESS):
                frames.append((frame[1], line.strip()))
        elif frame := _NATIVE_FRAME.match(line):
            if not _INTERPRETER_BINARY.search(frame[1]):
                native_frames.append(frame[0].strip())
        elif line.strip() and not line.startswith(_DUMP_HEADINGS):
            printed.append(line)
    user_lines = [line for path, line in frames if not path.startswith(_LIBRARIES)]
    sections = (
        (user_lines or [line for _, line in frames])[:_MAX_FRAMES],
        "\n".join(printed[-_MOST_LINES:])[-_LONGEST_DETAIL:].splitlines(),
        native_frames[:_MAX_FRAMES],
    )
    return "\n".join(line[:_LONGEST_DETAIL] for lines in sections for line in lines)[:_MAX_OUTPUT]


def _encodable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()
