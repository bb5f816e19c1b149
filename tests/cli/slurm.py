"""A real Slurm of one node. Its daemons listen on every address, so they run in a namespace that has only loopback."""

import os
import shutil
import subprocess
import time
from contextlib import ExitStack, contextmanager

import pytest

PATH = os.environ["PATH"] + ":/usr/sbin:/sbin"
PROGRAMS = ["unshare", "nsenter", "ip", "mungekey", "munged", "slurmctld", "slurmd", "sbatch", "squeue", "scancel"]
# Slurm resolves localhost only if loopback has a second address. The shell lasts until its input closes.
NAMESPACE = "ip link set lo up && ip addr add 127.0.0.2/8 dev lo && hostname localhost && echo ready && read -r _"
CONFIGURATION = """
ClusterName=test
SlurmctldHost=localhost
AuthInfo=socket={folder}/munge
StateSaveLocation={folder}
SlurmdSpoolDir={folder}
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
MailProg=/bin/true
NodeName=localhost CPUs=8
PartitionName=one Nodes=ALL
PartitionName=two Nodes=ALL
"""


def wait_until(condition, what, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"waited in vain until {what}"
        time.sleep(0.1)


class Slurm:
    def __init__(self, holder, folder):
        self.folder, self.clients = folder, []
        self.inside = ["nsenter", "--target", str(holder.pid), "--net", "--uts"]
        self.env = {k: v for k, v in os.environ.items() if not k.startswith(("SLURM", "SBATCH", "SQUEUE", "SCANCEL"))}
        self.env |= {"PATH": PATH, "SLURM_CONF": str(folder / "slurm.conf")}

    def start(self, *words, env=None, **options):
        return subprocess.Popen([*self.inside, *map(str, words)], env=self.env | (env or {}), text=True, **options)

    def __call__(self, *words):
        return self.start(*words, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL).communicate()[0]

    def queue(self):
        return self("squeue", "--noheader", "--array", "--format=%i").split()

    @contextmanager
    def daemon(self, *words):
        with (self.folder / f"{words[0]}.log").open("w") as log, self.start(*words, stdout=log, stderr=log) as process:
            try:
                yield
            finally:
                process.terminate()

    def empty_queue(self):
        for client in self.clients:
            client.kill()
        self("scancel", "--user", os.getuid())
        wait_until(lambda: not self.queue(), "the queue is empty")


@contextmanager
def one_node(folder):
    absent = [program for program in PROGRAMS if not shutil.which(program, path=PATH)]
    if absent:
        pytest.skip(
            f"Slurm is NOT tested: there is no {', '.join(absent)}; as root, `scripts/setup --tests` installs them"
        )
    with ExitStack() as stack:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        command = ["unshare", "--net", "--uts", "sh", "-c", NAMESPACE]
        holder = stack.enter_context(subprocess.Popen(command, env={"PATH": PATH}, text=True, **pipes))
        said = holder.stdout.readline().strip()
        if said != "ready":
            pytest.skip(f"Slurm is NOT tested: this machine does not allow a loopback-only namespace ({said})")
        slurm = Slurm(holder, folder)
        assert [line.split()[1] for line in slurm("ip", "-oneline", "link", "show", "up").splitlines()] == ["lo:"]
        (folder / "slurm.conf").write_text(CONFIGURATION.format(folder=folder))
        slurm("mungekey", "--create", "--keyfile", folder / "key")
        files = [f"--{name}-file={folder / name}" for name in ("key", "pid", "seed")]
        stack.enter_context(slurm.daemon("munged", "--foreground", f"--socket={folder / 'munge'}", *files))
        wait_until((folder / "munge").exists, "munged listens")
        stack.enter_context(slurm.daemon("slurmctld", "-D"))
        stack.enter_context(slurm.daemon("slurmd", "-D"))
        wait_until(lambda: slurm("sinfo", "--noheader", "--format=%T").strip() == "idle", "the node is idle")
        stack.callback(slurm.empty_queue)
        yield slurm
