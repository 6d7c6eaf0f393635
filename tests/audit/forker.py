"""Starts `gatepost ARGS…` again and again without paying for its imports each time.

Its stdin is a socket. For each pair of descriptors that arrives, it forks a Gatepost with those as
stdin and stdout, and prints its process id. It reaps that process when the next pair arrives.
"""

import os
import socket

import gatepost.app
import gatepost.audit.logfile
import gatepost.cli.main
import gatepost.cli.run

control, child = socket.socket(fileno=os.dup(0)), None
while True:
    _, descriptors, _, _ = socket.recv_fds(control, 1, 2)
    if child:
        os.waitpid(child, 0)
    if not descriptors:
        break
    if not (child := os.fork()):
        control.close()
        for number, descriptor in enumerate(descriptors):
            os.dup2(descriptor, number)
        gatepost.cli.main.main()
        break
    for descriptor in descriptors:
        os.close(descriptor)
    print(child, flush=True)
