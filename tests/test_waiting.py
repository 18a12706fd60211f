"""What a user sees, and can do, while jaxsel works."""

import os
import signal
import subprocess
import sys
import threading

import pytest
from support import simulated

import jaxsel
from jaxsel import backend
from jaxsel.batch import program, progress


def test_a_terminal_is_told_of_compiling(monkeypatch, capsys):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(progress, "DELAY", 0)
    monkeypatch.setattr("jaxsel.batch.cache._on", False)
    shown, compile_with = "", backend.compile_with

    def once_it_is_shown(*arguments):
        nonlocal shown
        for _ in range(600):
            if "compiling" in (shown := shown + capsys.readouterr().err):
                break
            threading.Event().wait(0.05)
        return compile_with(*arguments)

    monkeypatch.setattr(backend, "compile_with", once_it_is_shown)
    program._cached.cache_clear()
    jaxsel.fit_batch(**simulated("linear", seed=0))
    assert "compiling" in shown
    assert "0/4" in shown


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
def test_ctrl_c_does_not_wait_for_the_compiler(tmp_path):
    script = """if True:
        import signal, threading, jaxsel.backend, jaxsel.cli
        signal.signal(signal.SIGINT, signal.default_int_handler)
        def never(*_):
            print("compiling", flush=True)
            threading.Event().wait()
        jaxsel.backend.compile_with = never
        jaxsel.cli.main()
    """
    line = [sys.executable, "-c", script, "fit", "example", "--outcome", "stroke"]
    options = {"env": os.environ | {"JAXSEL_CACHE_DIR": str(tmp_path)}, "stdout": subprocess.PIPE}
    with subprocess.Popen(line, **options) as process:
        try:
            assert process.stdout.readline() == b"compiling\n"
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 130
        finally:
            process.kill()
