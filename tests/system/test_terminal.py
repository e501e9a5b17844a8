import os
import subprocess
import sys
from contextlib import suppress

import pytest

from tests.system.conftest import ENV

pytestmark = pytest.mark.system


def test_a_terminal_shows_stages_and_tasks_but_not_sparks_log(shop):
    screen, terminal = os.openpty()
    command = [sys.executable, "-m", "coec_spark", "run", shop]
    process = subprocess.Popen(
        command, stdout=terminal, stderr=terminal, env=ENV | {"TERM": "xterm"}
    )
    os.close(terminal)
    shown = b""
    with suppress(OSError):  # the terminal closes with its last writer
        while chunk := os.read(screen, 4096):
            shown += chunk
    assert process.wait() == 0
    assert all(text in shown for text in (b"Checking the log", b" tasks", b"480 rows read"))
    assert not any(text in shown for text in (b"WARN", b"Traceback"))
