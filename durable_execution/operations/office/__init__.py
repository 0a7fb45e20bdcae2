"""What an execution that stays open keeps apart from its contexts: its inbox, its published value and its hand-over.

Nothing here is loaded, and nothing is written, for a workflow that uses none of it.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from ...runtime import Kernel

if TYPE_CHECKING:
    from .office import Office


def office_of(kernel: Kernel) -> Office:
    if kernel.office is None:
        from .office import Office

        kernel.office = Office(kernel)
    office: Office = kernel.office
    return office
