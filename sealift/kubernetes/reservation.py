"""The owner of an object that no workload may define."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Reservation:
    """The `owner` that writes a reserved object, and a `hint` that names the setting to use instead of a manifest."""

    owner: str
    hint: str
