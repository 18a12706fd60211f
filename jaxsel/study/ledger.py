"""Whether the results in a folder are those that a run would compute."""

import math
from dataclasses import dataclass, field
from typing import Any

from jaxsel.study.fingerprint import Uses
from jaxsel.study.records import Label, Outline

#: What the Python objects of a scenario (under None) and of its methods use.
Code = dict[Label | None, Uses]

_RESOLVED = "n", "family", "has_intercept", "terms", "forced", "columns", "constants"
_CLOSE = 1e-5  # constants that were fitted or solved for differ a little between machines


class Redefined(Exception):
    """A name in the folder stands for something else. The argument says what."""


@dataclass
class Entry:
    """How a scenario and its methods were defined, in every run that has added to them.

    Attributes
    ----------
    fingerprint, methods
        Of the scenario and of each method, as they were written.
    resolved
        What the scenario came to, once its data were read and its constants found.
    code
        Digests of what Python objects used, before and after runs, which may change their state.
    """

    fingerprint: str
    methods: dict[str, str]
    resolved: dict[str, Any] | None = None
    code: dict[str, list[str]] = field(default_factory=dict)

    def admit(self, outline: Outline, code: Code) -> list[Label | None]:
        """Add a run. Gives the methods to compute again, among which None stands for all."""
        now = resolve(outline) | {"centre_products": outline.centre_products}
        self.resolved = now | (self.resolved or {})  # an earlier version recorded less
        if self.fingerprint != outline.fingerprint or not _close(self.resolved, now):
            raise Redefined(f"the scenario {outline.name!r}")
        doubtful: list[Label | None] = []
        if self.methods and not self._still(None, code, f"the scenario {outline.name!r}"):
            self.methods, self.code, doubtful = {}, {}, [None]
        for label, method in zip(outline.labels, outline.methods, strict=True):
            key = _key(label)
            if key in self.methods:
                if self.methods[key] != method["fingerprint"]:
                    raise Redefined(f"the method {key!r}")
                if not self._still(label, code, f"the method {key!r}, or of what it uses"):
                    doubtful.append(label)
            self.methods[key] = method["fingerprint"]
        self.note(code)
        return doubtful

    def note(self, code: Code) -> None:
        """Record what the Python objects use now."""
        for label, (digest, _) in code.items():
            known = self.code.setdefault(_key(label), [])
            if digest is not None and digest not in known:
                known.append(digest)

    def _still(self, label: Label | None, code: Code, what: str) -> bool:
        """Whether Python objects are surely as they were. Raises if they surely are not."""
        if label not in code:
            return True
        (digest, shallow), known = code[label], self.code.get(_key(label))
        if known is None:
            return shallow
        if digest in known:
            return True
        if digest and any(d.partition(":")[0] == digest.partition(":")[0] for d in known):
            raise Redefined(what)
        del self.code[_key(label)]
        return False


def resolve(outline: Outline) -> dict[str, Any]:
    """The parts of an outline that decide a scenario's replicates."""
    return {name: getattr(outline, name) for name in _RESOLVED}


def same(first: Outline, second: Outline) -> bool:
    """Whether two scenarios draw the same replicates."""
    return first.fingerprint == second.fingerprint and _close(resolve(first), resolve(second))


def _key(label: Label | None) -> str:
    return "" if label is None else " | ".join(label)


def _close(first: Any, second: Any) -> bool:
    if isinstance(first, dict) and isinstance(second, dict):
        return first.keys() == second.keys() and all(_close(first[k], second[k]) for k in first)
    if isinstance(first, float) and isinstance(second, float):
        return math.isclose(first, second, rel_tol=_CLOSE, abs_tol=1e-12)
    return first == second
