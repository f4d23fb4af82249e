"""What a run's workflow returns to Temporal, and how its callers read that back."""

from typing import NamedTuple

from pydantic_core import to_json

from bide.core.approval import Decision
from bide.core.state import State
from bide.core.values import Json, Value
from bide.core.views.notices import announces


class FinalText(NamedTuple):
    """The result of a run that is done."""

    text: str
    is_output: bool
    """Whether it is the JSON of a typed output."""

    @classmethod
    def of(cls, state: State) -> "FinalText":
        return cls(state.result or "", state.has_output)


class Returned(Value, extra="ignore"):
    """The parts of a workflow's result that Bide itself reads."""

    status: str
    result: str | None
    decision: Decision | None = None
    output: Json = None

    @property
    def final_text(self) -> FinalText | None:
        is_output = "output" in self.model_fields_set
        return FinalText(self.result or "", is_output) if self.status == "done" else None


def closes_as_it_ends(state: State) -> bool:
    """Whether the run is known to close in the very workflow task that ends it.

    Otherwise a message can come between the two, and the workflow would return the reply to that.
    """
    return state.has_format and not (state.open_until or state.archives or announces(state))


def returned_json(state: State) -> bytes:
    """Write the workflow's result for a run that has ended."""
    settled = state.model_dump(include={"decision", "response"})
    if settled["decision"] and state.format == 1:
        del settled["decision"]["outcome"]  # Its caller may be of a release that refuses the field.
    given = {name: value for name, value in settled.items() if value}
    given |= {"output": state.output} if state.has_output else {}
    return to_json({"status": state.status, "result": state.result, **given})
