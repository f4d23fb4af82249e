"""Asking for an approval from a Temporal workflow of one's own."""

from collections.abc import Mapping, Sequence
from typing import Any

from temporalio import workflow
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError

from bide.core.approval import Approval, Decision, no_decision
from bide.core.errors import BideError
from bide.core.formats import FORMAT
from bide.core.payloads import ask_approval
from bide.core.views import temporal_ui
from bide.core.views.returned import Returned
from bide.runtime.settings import Settings
from bide.temporal import wire

SERVED_HERE = "bide.served_here"
"""A worker that has `bide.Plugin` gives its workflows an extern function of this name."""


async def request_approval(
    title: str,
    approval: Approval | Sequence[Approval] | None = None,
    *,
    args: Mapping[str, Any] | None = None,
    id: str | None = None,
    by: str | None = None,
    for_: str | None = None,
    metadata: Mapping[str, str] | None = None,
    task_queue: str = wire.TASK_QUEUE,
    context: Mapping[str, Any] | None = None,
    links: Mapping[str, str] | None = None,
) -> Decision:
    """Ask people for an approval from your own Temporal workflow, and wait for their decision.

    The request is a child run, with the same inbox, verdicts and audit trail as an agent's. It has no
    timeout, unless its terms set a deadline.

    Args:
        title: What the approvers are asked, in one line.
        approval: Who may approve, how many must, and what they may edit. A list is stages.
        args: The values to approve, which the approvers see.
        id: The child run's id. By default, a new one.
        by: Who is asking.
        for_: The person on whose behalf it is asked.
        metadata: Labels for the run, by which it can be listed.
        task_queue: A queue that a Bide worker serves. By default, the workflow's own if this worker has
            `bide.Plugin`, and else `BIDE_TASK_QUEUE` or `bide`.
        context: Facts for the approvers, as a `Card` takes them.
        links: Addresses for the approvers, by their label.

    Returns:
        The decision, whose `args` include any edits. If the child run is cancelled, it is not approved.

    Raises:
        ApplicationError: Of type `InvalidApproval`, if the arguments make no valid request.

    Example:
        ```python
        import asyncio

        import bide
        from temporalio import workflow
        from temporalio.worker import Worker

        @workflow.defn(sandboxed=False)
        class Payment:
            @workflow.run
            async def run(self, amount: int) -> bool:
                decision = await bide.request_approval("Pay the invoice", args={"amount": amount})
                return decision.approved

        clerk = bide.Agent("clerk")
        async with bide.local(clerk) as local:
            temporal, plugins = local.temporal, [bide.Plugin(clerk)]
            async with Worker(temporal, task_queue="shop", workflows=[Payment], plugins=plugins):
                payment = await temporal.start_workflow(Payment.run, 500, id="payment-7", task_queue="shop")
                client = await bide.connect(temporal, task_queue="shop")
                while not (inbox := await client.inbox()):
                    await asyncio.sleep(0.1)
                await client.answer(inbox[0].id, action="approve", by="ana")
                assert await payment.result() is True
        ```
    """
    shown = {"args": args, "context": context, "links": links}
    try:
        start = ask_approval(title, approval, **shown, by=by, for_=for_, metadata=metadata, format=FORMAT)
    except BideError as error:
        # Any other exception would have Temporal retry the caller's workflow task for ever.
        raise ApplicationError(error.message, type="InvalidApproval", non_retryable=True) from None
    result = await workflow.execute_child_workflow(
        wire.WORKFLOW,
        wire.pack(start),
        id=id or f"approval-{workflow.uuid4().hex[:12]}",
        task_queue=_serving_queue() if isinstance(task_queue, wire.DefaultQueue) else task_queue,
        result_type=RawValue,
        static_summary=temporal_ui.of_start(start),
    )
    decision = Returned.model_validate_json(wire.data_of([result])).decision
    return decision or no_decision(start.approval.args)


def _serving_queue() -> str:
    # This may differ between workers and releases, since a replay does not compare a child's queue.
    if SERVED_HERE in workflow.extern_functions():
        return workflow.info().task_queue
    with workflow.unsafe.sandbox_unrestricted():
        return Settings().task_queue or wire.TASK_QUEUE
