"""What a new suite or race may ask for, and its checks against the banks."""

import secrets
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from faqserve.adaptive.fitted import FittedBank
from faqserve.adaptive.studies.race import Race, race_faults
from faqserve.adaptive.studies.settings import (
    MAX_MEMBERS,
    OnBank,
    RaceOptions,
    RaceSettings,
    SuiteOptions,
    SuiteSettings,
    Task,
)
from faqserve.adaptive.studies.study import Faults
from faqserve.adaptive.studies.suite import Suite
from faqserve.service.bank_cache import BankCache
from faqserve.service.banks import Banks
from faqserve.service.errors import UnknownBankError
from faqserve.service.limits import MAX_BATCH, MAX_INTEGER
from faqserve.service.sessions import (
    Relatives,
    Sessions,
    Subset,
    check_failure_score,
    first_state,
    shown_relatives,
)
from faqserve.service.state import State
from faqserve.store.banks import VersionRow
from faqserve.store.records import MAX_TAGS, LeaseSeconds, Name, Tag
from faqserve_client.formats.identity import LAST_PASS

Tags = Annotated[list[Tag], Field(max_length=MAX_TAGS)]


class _OnServer(BaseModel):
    name: Name | None = None
    tags: Tags = []
    """Every member's session gets them."""
    add_to_history: bool = False
    lease_seconds: LeaseSeconds = 600
    max_pending: int | None = Field(default=None, ge=1, le=MAX_BATCH)
    """A bound of your own on how far a member's draws may run past the first score that is waited for."""


class _OnBank(OnBank):
    bank: Name = Field(examples=["starter"])
    bank_version: int | None = Field(default=None, ge=1, le=MAX_INTEGER)
    """The latest that is ready, if left out."""
    subset: Subset = None
    """The ids of the questions that count, if not all."""
    failure_score: float | None = None


class NewTask(_OnBank, Task, Relatives):
    """One task of a new suite."""

    tags: Tags = Field([])


class NewSuite(_OnServer, SuiteOptions):
    """A request to start a suite."""

    kind: Literal["suite"]
    model: Name
    baseline: Name | None = None
    """A second model that answers the same questions. Results are then differences."""
    tasks: Annotated[dict[Name, NewTask], Field(max_length=MAX_MEMBERS)]


class NewRace(_OnServer, _OnBank, RaceOptions):
    """A request to start a race."""

    kind: Literal["race"]
    models: Annotated[list[Name], Field(max_length=MAX_MEMBERS)]


@dataclass(frozen=True)
class Beginning:
    """A study before its first round."""

    study: Suite | Race
    states: dict[str, State]
    settings: dict[str, Any]
    """As answers show them. Subsets can be long, and stay with the members."""


def _fields_for(kind: type[BaseModel], wanted: BaseModel) -> dict[str, Any]:
    return {name: getattr(wanted, name) for name in kind.model_fields if hasattr(wanted, name)}


class Starter:
    """Checks a new suite or race against its banks, and makes its sessions."""

    def __init__(self, banks: Banks, bank_cache: BankCache, sessions: Sessions) -> None:
        self._banks, self._bank_cache, self._sessions = banks, bank_cache, sessions

    def begin(self, study_id: str, wanted: NewSuite | NewRace) -> Beginning:
        """Make the study and its members' first states. Nothing is stored."""
        if wanted.seed is None:
            wanted = wanted.model_copy(update={"seed": secrets.randbits(48)})
        return self._suite(study_id, wanted) if wanted.kind == "suite" else self._race(study_id, wanted)

    def _bank(self, wanted: _OnBank, place: str, faults: Faults) -> tuple[VersionRow, FittedBank] | None:
        """A bank that is not ready keeps an error of its own, because waiting mends it."""
        try:
            version = self._banks.ready_version(wanted.bank, wanted.bank_version)
        except UnknownBankError as error:
            faults.add(place, error)
            return None
        faults.attempt(place, check_failure_score, wanted.failure_score, version)
        return version, self._bank_cache.fitted(version.id)

    def _suite(self, study_id: str, wanted: NewSuite) -> Beginning:
        faults, versions, fits, relatives = Faults(), {}, {}, {}
        if any(task.reference == LAST_PASS for task in wanted.tasks.values()):
            wanted = wanted.model_copy(update={"series": True})
        for name, task in wanted.tasks.items():
            if found := self._bank(task, place := f"task {name!r}", faults):
                versions[name], fits[name] = found
                arguments = task.bank, fits[name].bank, task, wanted.tags + task.tags, wanted
                checked = faults.attempt(place, self._sessions.relatives, *arguments)
                relatives[name] = checked or {}
        tasks = {name: Task(**_fields_for(Task, task)) for name, task in wanted.tasks.items()}
        settings = SuiteSettings.model_validate(_fields_for(SuiteSettings, wanted) | {"tasks": tasks})
        suite = Suite.begin(fits, settings, relatives, faults)
        shown, states = (
            wanted.model_dump(exclude={"name": True, "tasks": {"__all__": {"subset", "parent_margins"}}}),
            {},
        )
        for name, task in wanted.tasks.items():
            related = shown_relatives(task, suite.members[name])
            bar = suite.settings.tasks[name].model_dump(include={"threshold", "threshold_error"})
            bar |= suite.members[name].settings.model_dump(include={"outlook", "series_size"})
            shown["tasks"][name] |= bar | {
                "bank_version": versions[name].version,
                "reference": related["reference"],
            }
            member_settings: dict[str, Any] = dict(wanted) | dict(task) | related
            member_settings["tags"] = wanted.tags + task.tags
            if len(set(member_settings["tags"])) > MAX_TAGS:
                faults.append(f"task {name!r}: with the suite's, it has more than {MAX_TAGS} tags")
            else:
                states[name] = first_state(
                    versions[name], wanted.model, suite.members[name], member_settings, study_id
                )
        faults.refuse()
        return Beginning(suite, states, shown | {"threshold": suite.settings.threshold})

    def _race(self, study_id: str, wanted: NewRace) -> Beginning:
        faults, settings = Faults(), RaceSettings(**_fields_for(RaceSettings, wanted))
        if (found := self._bank(wanted, "", faults)) is None:
            raise Faults(faults + race_faults(settings)).error()
        version, fitted = found
        race, member_settings = Race.begin(fitted, settings, faults), dict(wanted, parent=None)
        states = {
            name: first_state(version, name, one, member_settings, study_id)
            for name, one in race.members.items()
        }
        shown = wanted.model_dump(exclude={"name", "subset"}) | {"bank_version": version.version}
        return Beginning(race, states, shown)
