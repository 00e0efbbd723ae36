"""Run a command on an otherwise idle Linux machine with an NVIDIA card; print its peak memory.

python -m scripts.benchmarks.peak_memory COMMAND...

Host memory is the machine's anonymous and shared memory, so it includes the worker processes.
"""

import subprocess
import sys
import time
from pathlib import Path

GPU_QUERY = ["nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]


def read_host_mebibytes() -> int:
    lines = map(str.split, Path("/proc/meminfo").read_text().splitlines())
    return sum(int(words[1]) for words in lines if words[0] in ("AnonPages:", "Shmem:")) >> 10


def main(command: list[str]) -> None:
    idle_gpu, host = int(subprocess.check_output(GPU_QUERY).split()[0]), [read_host_mebibytes()]
    with subprocess.Popen([*GPU_QUERY, "--loop-ms=100"], stdout=subprocess.PIPE) as monitor:
        start, process = time.perf_counter(), subprocess.Popen(command)
        while process.poll() is None:
            host.append(read_host_mebibytes())
            time.sleep(0.02)
        seconds = time.perf_counter() - start
        monitor.terminate()
        gpu = max(map(int, monitor.communicate()[0].split()), default=idle_gpu) - idle_gpu
    print(
        f"{seconds:.1f} s; at most {gpu} MiB on the GPU and {max(host) - host[0]} MiB on the host"
    )
    sys.exit(process.returncode)


if __name__ == "__main__":
    main(sys.argv[1:])
