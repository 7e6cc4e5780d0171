"""Runs the programs that the deployment tests depend on."""

import subprocess


def run(*command, **options) -> str:
    """Standard output of a command that must succeed."""
    done = attempt(*command, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def attempt(*command, timeout: float = 120, **options) -> subprocess.CompletedProcess:
    return subprocess.run(
        list(map(str, command)), stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=timeout, **options
    )
