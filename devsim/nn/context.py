"""What surrounds a forward pass on this thread: carried state, observers, and which pass it is.

It lives here and not in the layers, so that they stay stateless and can be copied at any time.
"""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from torch import nn

from devsim.errors import warn_once
from devsim.private_api.torch import is_replica

_Observer = TypeVar("_Observer")


class _Context(threading.local):
    def __init__(self) -> None:
        self.streams: tuple[Any, ...] = ()  # open `carry` blocks, innermost last
        self.observers: tuple[Any, ...] = ()  # open monitors
        self.passes: tuple[Passes, ...] = ()
        self.folded_steps = 0  # how many steps a converted network has in its batch
        self.unchunked = False  # run chunked layers in one piece
        self.keeps_state = False  # the last state is being kept for backward, as a chunk's border
        self.made_time = False  # in a DataParallel replica, each of whose calls has a new thread


context = _Context()


@contextmanager
def using(**changes: Any) -> Iterator[None]:
    """Set attributes of `context` for the length of a block."""
    before = {name: getattr(context, name) for name in changes}
    try:
        for name, value in changes.items():
            setattr(context, name, value)
        yield
    finally:
        for name, value in before.items():
            setattr(context, name, value)


def bookmark() -> Callable[[], None]:
    """Return a function after which layers count as running on, not as being used again."""
    marks = [(passes, passes.uses.copy()) for passes in context.passes]

    def rewind() -> None:
        for passes, uses in marks:
            passes.uses = uses.copy()

    return rewind


@contextmanager
def joining(name: str, member: object) -> Iterator[None]:
    """Add `member` to one of the context's tuples. Blocks may end in any order."""
    setattr(context, name, (*getattr(context, name), member))
    try:
        yield
    finally:
        setattr(context, name, tuple(other for other in getattr(context, name) if other is not member))


def passive(observer: _Observer) -> _Observer:
    """Mark a class of observers, or a forward hook, that changes nothing and can take all steps at once.

    `Recurrent` then stays one kernel. The observer gets the input without the feedback, and its `scan` returns the
    whole drives as a third value. The hook gets, in place of the output, zeros that have the output's gradient.
    """
    observer.passive = True  # type: ignore[attr-defined]
    return observer


def is_passive(observer: object) -> bool:
    return hasattr(observer, "passive")


class TimeLayer(nn.Module):
    """A layer that knows about the time axis, and so about `carry`."""

    def stream(self) -> Any:
        """Return the innermost open `carry` block that holds this layer, or None."""
        for stream in context.streams[::-1]:
            if self in stream.passes.members:
                return stream
        return None

    def check_time_whole(self) -> None:
        if is_replica(self) and not context.made_time:
            warn_once(
                "DataParallel splits axis 0. If that is time, each device now starts a piece of the sequence from "
                "rest, and the result is wrong. For [T, B, ...] input pass dim=1, or put devsim.Repeat inside."
            )

    def single_step(self) -> bool:
        stream = self.stream()
        return stream is not None and stream.single_step


class Passes:
    """Counts a network's forward passes, and each layer's uses within one.

    A pass is an outermost call of the network or of any module in it.
    """

    def __init__(self, net: nn.Module) -> None:
        self.members = set(net.modules())
        self.count = self.depth = 0
        self.uses: Counter[nn.Module] = Counter()

    def use(self, layer: nn.Module) -> int:
        """Return how often `layer` has already run in this pass."""
        if self.depth == 0:
            self.begin()
        self.uses[layer] += 1
        return self.uses[layer] - 1

    def begin(self) -> None:
        self.count += 1
        self.uses.clear()

    @contextmanager
    def counting(self) -> Iterator[None]:
        parents = [module for module in self.members if _encloses_time(module)]
        with _hooked(parents), joining("passes", self):
            yield


def _encloses_time(module: nn.Module) -> bool:
    return any(isinstance(inner, TimeLayer) and inner is not module for inner in module.modules())


_hook_lock = threading.Lock()
_hooks: dict[nn.Module, tuple[int, list[Any]]] = {}


@contextmanager
def _hooked(modules: list[nn.Module]) -> Iterator[None]:
    """Keep one pair of hooks on each module, however many blocks and threads watch it."""
    with _hook_lock:
        for module in modules:
            users, handles = _hooks.get(module) or (0, [])
            handles = handles or [
                module.register_forward_pre_hook(_entered, prepend=True),
                module.register_forward_hook(_left, always_call=True),
            ]
            _hooks[module] = users + 1, handles
    try:
        yield
    finally:
        with _hook_lock:
            for module in modules:
                users, handles = _hooks.pop(module)
                if users > 1:
                    _hooks[module] = users - 1, handles
                else:
                    for handle in handles:
                        handle.remove()


def _entered(module: nn.Module, _: Any) -> None:
    for passes in context.passes:
        if module in passes.members:
            if passes.depth == 0:
                passes.begin()
            passes.depth += 1


def _left(module: nn.Module, *_: Any) -> None:
    for passes in context.passes:
        if module in passes.members:
            passes.depth = max(passes.depth - 1, 0)
