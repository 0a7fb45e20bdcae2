"""The same plain Lambda handlers, once for each SDK.

Step, item or branch i returns i, and each handler returns the list of those values.

  seq              {n}                        n steps, one after another
  steps_then_wait  {n, wait_s}                the same, then one wait
  fanout           {n, sleep_s, concurrency}  map of one sleeping step per item (null: unlimited)
  bulk             the same                   the SDK's cheapest way that keeps a retry and an outcome for each item
  parallel_waits   {n, wait_s}                parallel of n waits
  cancel           {sleeps_s}                 parallel of sleeping steps, first success wins; each
                                              step appends time.monotonic() to STOPS in a finally
  blocking         {n}                        n steps whose bodies run in a thread
  run_local(handler, event, skip_time)        the decoded result, from the SDK's own test runner

Only ours.py has many_items {items}: a map_steps of trivial items, which checks their results and returns [0].

NAME_models.py has seq and steps_then_wait with pydantic models. It is apart, so that NAME.py need not import pydantic.
"""
