"""How callers offer jobs to workers, with no GIL and no lock that a descheduled thread could hold.

A job is a function `work(frame, worker)` that takes chunks until none is left. Its caller opens
it with some vacancies, runs `work` itself as worker 0, and closes it. Whichever workers are running
meanwhile fill the vacancies. The caller waits only for those, so a worker that the system keeps
off its core delays nobody. Any thread may open a job, from within another job too.

An idle worker spins briefly and then sleeps, as in pthreadpool. Sleepers are woken only for the
vacancies that the spinning ones can't fill, as in Go's scheduler. Only the first `_N_ADMITTED`
workers take jobs, so that a spare one can stand in for a caller that waits.

Workers may look at a job after it has closed, so the pool is a block of memory that is never
freed. It is zero at first, and the names below are offsets into it.
"""

from ..cpu import CACHE_LINE_BYTES
from ..jit import inner, kernel
from .primitives import (
    WORD,
    acquire_lock,
    allocate_lock,
    call_work,
    compare_and_swap,
    fetch_add,
    fetch_and,
    load,
    pause,
    release_lock,
    store,
    yield_core,
)

MOST_WORKERS = 4096
_MOST_JOBS = 256  # open at once. The callers of any more work alone.
_LINE = 2 * CACHE_LINE_BYTES  # CPUs fetch lines in pairs

# A job.
_STATE, _WORK, _FRAME, _IS_TAKEN, _JOB_LOCK = range(0, 5 * WORD, WORD)
_JOB_BYTES = _LINE
# Its state holds the workers at work, whether the caller sleeps, and the vacancies.
_CALLER_SLEEPS, _VACANCY = 1 << 31, 1 << 32

# A worker.
_IS_ASLEEP, _WORKER_LOCK = 0, WORD
_WORKER_BYTES = 2 * WORD

# The pool. `_N_JOBS` is the most that have been open at once.
_N_WORKERS, _N_ADMITTED, _N_JOBS = range(0, 3 * WORD, WORD)
_N_SPINNING, _JOBS = _LINE, 2 * _LINE
_WORKERS = _JOBS + _MOST_JOBS * _JOB_BYTES
POOL_BYTES = _WORKERS + MOST_WORKERS * _WORKER_BYTES

# In pauses. Waking a sleeper takes as long as some thousands.
_CALLER_SPINS, WORKER_SPINS = 2**13, 2**14
# A worker yields this often. On a busy core it is then descheduled while it holds no chunk.
_SPINS_PER_YIELD = 2**7


@kernel
def open_job(pool: int, work: int, frame: int, n_vacancies: int) -> int:
    """Offer a job to the workers. Return its address, or 0 if too many are open."""
    for number in range(_MOST_JOBS):
        job = pool + _JOBS + number * _JOB_BYTES
        if not load(job + _IS_TAKEN) and compare_and_swap(job + _IS_TAKEN, 0, 1):
            if not load(job + _JOB_LOCK):
                store(job + _JOB_LOCK, _held_lock())
                fetch_add(pool + _N_JOBS, 1)
            store(job + _WORK, work)
            store(job + _FRAME, frame)
            fetch_add(job + _STATE, n_vacancies * _VACANCY)
            _wake_for_vacancies(pool)
            return job
    return 0


@kernel
def close_job(job: int) -> None:
    """Admit no more workers to what `open_job` returned, and wait for those that are at work."""
    if not job:
        return
    fetch_and(job + _STATE, _VACANCY - 1)
    spins = 0
    while load(job + _STATE) and spins < _CALLER_SPINS:
        pause()
        spins += 1
    if load(job + _STATE):
        if fetch_add(job + _STATE, _CALLER_SLEEPS):
            acquire_lock(load(job + _JOB_LOCK), 1)
        store(job + _STATE, 0)
    store(job + _IS_TAKEN, 0)


@kernel
def admit(pool: int, n_workers: int) -> None:
    """Let that many workers take jobs. Any others go to sleep once they are idle."""
    fetch_add(pool + _N_ADMITTED, n_workers - load(pool + _N_ADMITTED))
    _wake_for_vacancies(pool)


def launch(pool: int, work: int, frame: int, n_workers: int) -> None:
    """Run a job to its end on up to `n_workers` threads, of which this is one."""
    job = open_job(pool, work, frame, n_workers - 1)
    call_work(work, frame, 0)
    close_job(job)


def serve(pool: int) -> None:
    """Be a worker, for the life of the process."""
    number = fetch_add(pool + _N_WORKERS, 1)
    worker = pool + _WORKERS + number * _WORKER_BYTES
    store(worker + _WORKER_LOCK, _held_lock())
    fetch_add(pool + _N_SPINNING, 1)
    spins = 0
    while load(pool + _N_WORKERS):  # always, but Numba wants a way out
        is_admitted = number < load(pool + _N_ADMITTED)
        spins = 0 if is_admitted and _help_with_a_job(pool) else spins + 1
        if spins == WORKER_SPINS or not is_admitted:
            _sleep(pool, worker)
            spins = 0
        elif spins % _SPINS_PER_YIELD == _SPINS_PER_YIELD - 1:
            yield_core()
        else:
            pause()


@inner
def _help_with_a_job(pool: int) -> bool:
    """Fill a vacancy and work until its job has no chunk left. Return whether there was one."""
    for number in range(load(pool + _N_JOBS)):
        job = pool + _JOBS + number * _JOB_BYTES
        state = load(job + _STATE)
        if state >= _VACANCY and compare_and_swap(job + _STATE, state, state - _VACANCY + 1):
            fetch_add(pool + _N_SPINNING, -1)
            _wake_for_vacancies(pool)
            call_work(load(job + _WORK), load(job + _FRAME), state // _VACANCY)
            fetch_add(pool + _N_SPINNING, 1)
            if fetch_add(job + _STATE, -1) == _CALLER_SLEEPS + 1:
                release_lock(load(job + _JOB_LOCK))
            return True
    return False


@inner
def _sleep(pool: int, worker: int) -> None:
    fetch_add(worker + _IS_ASLEEP, 1)
    fetch_add(pool + _N_SPINNING, -1)
    # A job that opened just now has counted on this worker, which may then wake itself.
    _wake_for_vacancies(pool)
    acquire_lock(load(worker + _WORKER_LOCK), 1)


@inner
def _wake_for_vacancies(pool: int) -> None:
    """Wake up to two sleepers. Each that finds work does the same, which shares the cost."""
    n_wanted = -load(pool + _N_SPINNING)
    for number in range(load(pool + _N_JOBS)):
        n_wanted += load(pool + _JOBS + number * _JOB_BYTES + _STATE) // _VACANCY
    n_wanted = min(n_wanted, 2)
    for number in range(min(load(pool + _N_WORKERS), load(pool + _N_ADMITTED))):
        if n_wanted <= 0:
            return
        worker = pool + _WORKERS + number * _WORKER_BYTES
        if load(worker + _IS_ASLEEP) and compare_and_swap(worker + _IS_ASLEEP, 1, 0):
            fetch_add(pool + _N_SPINNING, 1)
            release_lock(load(worker + _WORKER_LOCK))
            n_wanted -= 1


@inner
def _held_lock() -> int:
    """Return a new lock, on which a thread sleeps until another releases it."""
    lock = allocate_lock()
    acquire_lock(lock, 1)
    return lock
