"""Each worker sends its rank to rank 0, at MASTER_ADDR, and gets back the sum."""

import os
import socket
import time

rank, size, port = (int(os.environ[name]) for name in ("RANK", "WORLD_SIZE", "MASTER_PORT"))
if rank == 0:
    server = socket.create_server(("", port))
    workers = [server.accept()[0] for _ in range(size - 1)]
    total = sum(worker.recv(1)[0] for worker in workers)
    for worker in workers:
        worker.send(bytes([total]))
else:
    while True:
        try:
            master = socket.create_connection((os.environ["MASTER_ADDR"], port), timeout=300)
            break
        except OSError:
            time.sleep(0.5)
    master.send(bytes([rank]))
    total = master.recv(1)[0]
print(total, os.environ["NVIDIA_VISIBLE_DEVICES"])
