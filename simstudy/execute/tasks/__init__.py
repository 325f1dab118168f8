"""One class for each sort of work that a worker does.

The driver makes a task with its `of`, from the plan and the store. The worker calls its `run`.
"""
