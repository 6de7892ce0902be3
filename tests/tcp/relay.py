"""relay.py DELAY JITTER LOSS COMMAND...: a bad network, for as long as COMMAND runs.

Each frame that arrives at the interface NAME-h0 leaves by NAME-h1, and the other way round, after
DELAY seconds and up to JITTER more. One long frame in LOSS is dropped, unless that is 0. The kernel
has all this in netem, but not every kernel has netem.
"""

import heapq
import random
import select
import socket
import subprocess
import sys
import time

ETH_P_ALL, SOL_PACKET, PACKET_VNET_HDR = 3, 263, 15
LONG, LONGEST = 1000, 1 << 17


def tap(interface):
    end = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0)
    # Frames between virtual interfaces are not cut up or summed yet, and this header says so.
    end.setsockopt(SOL_PACKET, PACKET_VNET_HDR, 1)
    end.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 22)
    end.bind((interface, ETH_P_ALL))
    return end


def relay(delay, jitter, loss, command):
    exits = {}
    for wire in (name[:-3] for _, name in socket.if_nameindex() if name.endswith("-h0")):
        one, other = tap(wire + "-h0"), tap(wire + "-h1")
        exits |= {one: other, other: one}
    chance, held = random.Random(1), []
    taken = long_ones = lost = overtaken = 0
    newest_sent = dict.fromkeys(exits, 0)
    with subprocess.Popen(command) as job:
        while job.poll() is None:
            pause = max(held[0][0] - time.monotonic(), 0) if held else 0.02
            for end in select.select(list(exits), [], [], pause)[0]:
                frame = end.recv(LONGEST)
                taken += 1
                long_ones += len(frame) > LONG
                if loss and len(frame) > LONG and long_ones % loss == 0:
                    lost += 1
                    continue
                due = time.monotonic() + delay + chance.uniform(0, jitter)
                heapq.heappush(held, (due, taken, exits[end], frame))
            while held and held[0][0] <= time.monotonic():
                _, number, end, frame = heapq.heappop(held)
                overtaken += number < newest_sent[end]
                newest_sent[end] = max(number, newest_sent[end])
                end.send(frame)
    print(f"relay: {lost} lost, {overtaken} overtaken")
    return job.returncode


if __name__ == "__main__":
    sys.exit(relay(float(sys.argv[1]), float(sys.argv[2]), int(sys.argv[3]), sys.argv[4:]))
