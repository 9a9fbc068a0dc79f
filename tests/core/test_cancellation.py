import signal
import threading
import time

import pytest

from latentia.core.cancellation import check_interrupt, run_cancellable
from latentia.core.threads import available_cores, thread_map, using_cores


@pytest.fixture(autouse=True)
def default_handler():
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def work_until_cancelled(press):
    if press:
        time.sleep(0.05)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
    for _ in range(2000):
        check_interrupt()
        time.sleep(0.005)


def search():
    try:
        thread_map(work_until_cancelled, [True, False], cores=2)
    except KeyboardInterrupt:
        return "best so far"
    return "finished"


def test_ctrl_c_reaches_nested_threads_and_the_function_returns_its_best():
    assert run_cancellable(search, best_so_far=True) == "best so far"
    check_interrupt()


def test_otherwise_ctrl_c_is_never_lost():
    with pytest.raises(KeyboardInterrupt):
        run_cancellable(search)
    with pytest.raises(KeyboardInterrupt):
        run_cancellable(work_until_cancelled, True, best_so_far=True)


def test_the_function_keeps_the_callers_cores_and_its_own_errors():
    with using_cores(7):
        assert run_cancellable(available_cores) == 7
    with pytest.raises(ZeroDivisionError):
        run_cancellable(divmod, 1, 0)
