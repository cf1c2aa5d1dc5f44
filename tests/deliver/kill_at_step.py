"""`kill_at_step.py N FOLDER COMMAND ...` runs regpipe, and sends it SIGKILL at its Nth step in FOLDER."""

import os
import runpy
import signal
import sys

STEPS = {"os.rename", "os.symlink", "shutil.rmtree", "smtplib.connect"}


def kill_at(step, folder):
    def count(event, arguments):
        nonlocal step
        if event in STEPS and (event == "smtplib.connect" or folder in str(arguments)):
            step -= 1
            if step == 0:
                os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(count)


if __name__ == "__main__":
    kill_at(int(sys.argv[1]), sys.argv[2])
    sys.argv = sys.argv[3:]
    runpy.run_path(sys.argv[0], run_name="__main__")
