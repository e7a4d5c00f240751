"""How a job would run on more cores than this machine has: a projection, and never a measurement.

record      runs it on one thread, deciding as for many, and times each chunk and task
replay      schedules that record on many workers
costs       what the replay assumes of the machine
projection  the result, and where its time goes
"""

from .projection import project

__all__ = ["project"]
