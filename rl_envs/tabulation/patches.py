"""Changes to modules and objects that last only as long as a search."""

import contextlib
from collections.abc import Iterator
from threading import RLock, get_ident
from typing import Any

MISSING: Any = type("Missing", (), {"__repr__": lambda _: "(not set)"})()


class Patches:
    """Remembers what it replaces. One thread at a time can have patches in force."""

    def __init__(self) -> None:
        self.lock, self._replaced = RLock(), list[tuple[Any, Any, Any]]()
        self.thread: int | None = None
        self.diverted: dict[int, Any] = {}
        """By the id of a function, what replaces it, for code that has imported it under a name of its own."""

    def set(self, namespace: Any, name: Any, value: Any) -> None:
        """Set an item of a dict or list until the innermost `scope` ends."""
        old = namespace[name] if isinstance(namespace, list) else namespace.get(name, MISSING)
        self._replaced.append((namespace, name, old))
        namespace[name] = value

    @contextlib.contextmanager
    def scope(self) -> Iterator[None]:
        with self.lock:
            count, outer, self.thread = len(self._replaced), self.thread, get_ident()
            diverted = dict(self.diverted)
            try:
                yield
            finally:
                while len(self._replaced) > count:
                    assign(*self._replaced.pop())
                self.thread, self.diverted = outer, diverted

    @contextlib.contextmanager
    def suspended(self) -> Iterator[None]:
        """Let diverted functions do their usual work."""
        thread, self.thread = self.thread, None
        try:
            yield
        finally:
            self.thread = thread

    def divert(self, namespace: Any, name: str, function: Any) -> None:
        """Replace a function for this thread alone."""
        original = namespace[name]

        def diverted(*arguments: Any, **options: Any) -> Any:
            chosen = function if get_ident() == self.thread else original
            return chosen(*arguments, **options) if options else chosen(*arguments)

        self.replace(namespace, name, _like_class(original, diverted) if isinstance(original, type) else diverted)

    def replace(self, namespace: Any, name: str, function: Any) -> None:
        """Replace a function with one that itself leaves other threads to the original."""
        self.diverted[id(namespace[name])] = function
        self.set(namespace, name, function)


def _like_class(original: type, make: Any) -> type:
    """A class that `isinstance` takes for `original`, and whose instances come from `make`."""

    def call(cls: type, *arguments: Any, **options: Any) -> Any:
        return make(*arguments, **options) if cls is like else type.__call__(cls, *arguments, **options)

    def is_instance(cls: type, value: Any) -> bool:
        return type.__instancecheck__(original if cls is like else cls, value)

    like: type = type("Like", (type,), {"__call__": call, "__instancecheck__": is_instance})("Like", (original,), {})
    return like


def assign(namespace: Any, name: Any, value: Any) -> None:
    """Set an item, or remove it if `value` is `MISSING`."""
    if value is MISSING:
        namespace.pop(name, None)
    else:
        namespace[name] = value


PATCHES = Patches()
