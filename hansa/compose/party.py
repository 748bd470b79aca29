"""`hansa server` or `hansa client`, for as long as the run lasts."""

import os
import signal
import sys
import threading
import time

from hansa import cli
from hansa.compose.layout import DATA, ENDED, ORDERS, Orders

_POLL_SECONDS = 0.2


def take_part() -> None:
    if (DATA / ENDED).exists():
        return
    if not (DATA / ORDERS).exists():
        print("The job has no site for this container.")
        return
    orders = Orders.parse((DATA / ORDERS).read_bytes(), DATA / ORDERS)
    print(f"This container is {orders.party}.")
    threading.Thread(target=_stop_once_ended, daemon=True).start()
    sys.argv[1:] = orders.arguments
    cli.main()


def _stop_once_ended() -> None:
    while not (DATA / ENDED).exists():
        time.sleep(_POLL_SECONDS)
    os.kill(os.getpid(), signal.SIGTERM)
