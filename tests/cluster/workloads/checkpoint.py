"""Ignores SIGTERM, and says for how long it has outlived it."""

import signal
import time

signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
print("training", flush=True)
signal.sigwait([signal.SIGTERM])
told = time.time()
while True:
    print("saving", told, time.time(), flush=True)
    time.sleep(0.2)
