"""Gives each recorded fault one of nodeward's types, or counts it as unmapped."""

import json
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from nodeward.config.documents import read_documents, read_text
from nodeward.errors import BadRequestError, ConfigError
from nodeward.faults.catalog import CATALOGUE, known_fault
from nodeward.faults.xids import APPLICATION_XIDS
from nodeward.model.wording import counted
from nodeward.policies.matching.alerts import fault_of
from nodeward.policies.spec.policy import Spec
from nodeward.rehearsal.traces.trace import Fault, Trace

DEFAULT_MAPPING = Path(__file__).with_name("mapping.yaml")
_IGNORE = "ignore"


class Mapping:
    def __init__(self, file: Path | None, specs: Sequence[Spec], otherwise: str = "") -> None:
        """`otherwise` is the type of the faults that nothing else gives one."""
        self._file, self._specs, self._otherwise = file or DEFAULT_MAPPING, specs, otherwise
        known = [*dict.fromkeys([*CATALOGUE, *(t for s in specs for t in s.conditions)]), _IGNORE]
        self._own = {_normalised(name): name for name in known if name != _IGNORE}
        self._given: dict[str, str] = {}
        for document in read_documents(self._file):
            if not isinstance(document.data, dict):
                raise ConfigError(f'{document.place()}: it must be lines of "name": FaultType')
            for name, fault in document.data.items():
                try:
                    self._given[_normalised(str(name))] = known_fault(str(fault or ""), known)
                except ValueError as error:
                    raise ConfigError(f"{document.place((str(name),))}: {error}") from None
        try:
            known_fault(otherwise or _IGNORE, known)
        except ValueError as error:
            raise BadRequestError(f"--otherwise: {error}") from None

    def apply(self, trace: Trace) -> Trace:
        """The faults that have a type, in the order of their starts."""
        mapped, seen = Trace([], Counter(trace.skipped), list(trace.notes)), set()
        for fault in sorted(self._canonical(trace.faults), key=_order):
            if fault.xid and int(fault.xid) in APPLICATION_XIDS:
                mapped.skipped[fault.name, f"Xid {fault.xid} is an application's error"] += 1
            elif fault.type in ("", _IGNORE):
                mapped.skipped[fault.name, "ignored" if fault.type else "not in the mapping"] += 1
            elif fault.key in seen:
                mapped.skipped[fault.name, "the same as another row"] += 1
            else:
                seen.add(fault.key)
                mapped.faults.append(fault)
        names = {_normalised(fault.name) for fault in mapped.faults}
        if self._file == DEFAULT_MAPPING and names & self._given.keys():
            mapped.notes.append("The default mapping of its fault names is model-labelled.")
        if self._otherwise:
            mapped.notes.append(f"Faults that the mapping lacks count as {self._otherwise}.")
        return mapped

    def text_for(self, trace: Trace) -> str:
        """The mapping, with a line to fill in for each name that it lacks."""
        lacking = Counter(f.name for f in trace.faults if not self._type_of(f))
        spelled = {_normalised(name): name for name in lacking}
        lines = [
            f"# {json.dumps(name, ensure_ascii=False)}: {_IGNORE}  # {counted(count, 'fault')}"
            for name, count in lacking.most_common()
            if spelled[_normalised(name)] == name
        ]
        heading = ["", "# Not mapped yet. To map one, take its # away and give it a type."]
        text = read_text(self._file).rstrip()
        return "\n".join([text, *(heading + lines if lines else [])])

    def _canonical(self, faults: Sequence[Fault]) -> Iterator[Fault]:
        """With their types, and one spelling for each node and each GPU."""
        names = sorted({name for fault in faults for name in (fault.node, fault.gpu)})
        spelled = {_normalised(name): name for name in names}
        for fault in faults:
            node, gpu = spelled[_normalised(fault.node)], spelled[_normalised(fault.gpu)]
            yield replace(fault, type=self._type_of(fault) or self._otherwise, node=node, gpu=gpu)

    def _type_of(self, fault: Fault) -> str:
        name, code = _normalised(fault.name), int(fault.xid or 0)
        if {spec.xid_overrides.get(code) for spec in self._specs} == {""}:
            return _IGNORE
        return (
            self._given.get(name)
            or fault_of(fault.labels, self._specs)[0]
            or self._own.get(name, "")
        )


def _order(fault: Fault) -> tuple[object, ...]:
    """Not the order of the rows. Of two rows for one fault, the longer comes first and is kept."""
    labels = sorted((key, value.casefold()) for key, value in fault.labels.items())
    return (
        fault.start,
        fault.type,
        fault.xid,
        -fault.lasted,
        _normalised(f"{fault.node} {fault.gpu}"),
        labels,
    )


def _normalised(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())
