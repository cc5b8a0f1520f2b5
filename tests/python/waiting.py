"""Rank 0 waits for a rank 1 that does not come. usage: waiting.py exchange|save|failure|deadlock"""

import os
import signal
import sys
import threading
import time

import transom

case = sys.argv[1]
fields = [transom.Array(8, halo=1) for _ in range(2)]
for field in fields:
    field.exchange_halos()

with transom.Checkpoints("saved") as saved:
    if case == "deadlock":
        fields[transom.rank()].exchange_halos()
    elif transom.rank() == 1:
        time.sleep(100 / (case != "failure"))
    else:
        if case != "failure":
            # A launcher in the background may have left it ignored.
            signal.signal(signal.SIGINT, signal.default_int_handler)
            threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            saved.save(1, {"field": fields[0]}) if case == "save" else fields[0].exchange_halos()
        except KeyboardInterrupt:
            print("interrupted")
