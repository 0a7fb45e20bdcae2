"""The kernel: all that code outside this package may use of the runtime. It is not public.

An operation is a subclass of `Operation`, or a function that composes others. docs/architecture.md says how to add one.
"""

from .aio.loop import current_kernel
from .claims import is_new_work
from .crew import Allowance, Crew, Item, Rest
from .failure_log import is_failure_line, log_failed_attempt
from .host import HOST_ATTRIBUTE, Host
from .invocation import Invocation
from .journal.quotas import usage
from .journal.state import ExecutionState
from .kernel import CALL_WATCHER, Kernel, Options, current_log_fields
from .loop.queues import QueueLoop, is_astray
from .machine import emit_warning
from .operation import Call, Operation
from .order.deliverable import SERVICE, Caller, Progress
from .shield import Shield
from .termination import Reply, failure
from .tree.context import Context
from .tree.scope import RANDOM, Scope, current_scope
from .tree.tokens import REASON_CHARACTERS
from .work.attempts import BODY, Body, Ending, Raised, Returned, Stopped, as_failure
from .work.threads import BodyThread

# fmt: off
__all__ = [  # noqa: RUF022
    "Invocation", "ExecutionState", "Options",  # for the decorator
    "Kernel", "Call", "Operation", "Caller", "Progress", "SERVICE", "Reply", "failure",  # to record and await
    "Body", "Ending", "Raised", "Returned", "Stopped", "as_failure", "log_failed_attempt",  # to run a body
    "Crew", "Item", "Rest", "Allowance",  # to run many
    "Context", "Scope", "RANDOM", "Shield", "REASON_CHARACTERS",  # to open a context, and to cancel one
    "usage",  # to count what history holds
    "current_kernel", "current_scope", "current_log_fields", "is_astray", "is_failure_line",  # for integrations
    "BODY",  # for integrations, to tell a body from a thread of workflow code
    "CALL_WATCHER",  # for integrations whose framework runs workflow code twice
    "Host", "HOST_ATTRIBUTE", "QueueLoop", "BodyThread", "emit_warning", "is_new_work",  # for the testing tools
]
