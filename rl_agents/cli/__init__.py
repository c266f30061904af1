"""The `rl-classics` command."""

import io
import os
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module

import typer

# Each command, and the "module:function" in this package that it runs. Only the one that is called is imported.
COMMANDS: dict[str, str] = {
    "list": "listing:list_",
    "compare": "experimenting:compare",
    "sweep": "experimenting:sweep",
    "train": "training:train",
    "eval": "training:evaluate",
    "solve": "solving:solve",
    "diagnose": "diagnosing:diagnose",
    "watch": "viewing:watch",
    "play": "viewing:play",
    "record": "viewing:record",
    "figure": "figures:figure",
}
TAKE_SEVERAL = ("--agents", "-a")
INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. An error is one line, unless RL_CLASSICS_TRACEBACK is set."""
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):  # on Windows, a pipe or a file gets a code page that has no γ
            stream.reconfigure(encoding="utf-8", errors=stream.errors)
    words = _spread(sys.argv[1:] if arguments is None else arguments) or ["--help"]
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            status = _application(words[0])(words, prog_name="rl-classics", standalone_mode=False)
    except (KeyboardInterrupt, typer.Abort):
        return INTERRUPTED
    except Exception as error:
        if os.environ.get("RL_CLASSICS_TRACEBACK"):
            raise
        print(f"error: {_one_line(error)}", file=sys.stderr)
        return getattr(error, "exit_code", 1)
    return status or 0


def _application(command: str) -> typer.Typer:
    application = typer.Typer(
        add_completion=False, pretty_exceptions_enable=False, context_settings={"help_option_names": ["-h", "--help"]}
    )
    application.callback()(_root)
    for name in [command] if command in COMMANDS else COMMANDS:
        module, function = COMMANDS[name].split(":")
        application.command(name)(getattr(import_module(f"{__name__}.{module}"), function))
    return application


def _show_warning(message: Warning | str, *place: object, **more: object) -> None:
    print(f"warning: {message}", file=sys.stderr)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(version("rl-classics"))
        raise typer.Exit


def _root(version: bool = typer.Option(False, "--version", callback=_show_version, help="Show the version.")) -> None:
    """Classic reinforcement learning for Gymnasium and Stable-Baselines3."""


def _spread(words: Sequence[str]) -> list[str]:
    """Turn `--agents a b` into `--agents a --agents b`, which is the form that Typer reads."""
    spread: list[str] = []
    option = None
    for word in words:
        if word.startswith("-"):
            option = word if word in TAKE_SEVERAL else None
        elif option and spread[-1] != option:
            spread.append(option)
        spread.append(word)
    return spread


def _one_line(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename is not None:
        message = f"{error.filename}: {error.strerror}"
    else:
        message = error.format_message() if hasattr(error, "format_message") else str(error)
    if isinstance(error, LookupError | AttributeError | NameError | SyntaxError) or not message:
        message = f"{type(error).__name__}: {message}"
    return " ".join(message.split())
