"""A loop that never ends can be stopped."""

import concurrent.futures
import signal
import subprocess
import threading

import numpy as np
import pytest
import scaleloom
from gpu import needs_device
from harness import BIN, Program

# It ends only if the step is positive.
SOURCE = """func.func @main(%step: tensor<f32>) -> tensor<f32> {
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %ten = stablehlo.constant dense<10.0> : tensor<f32>
  %end = stablehlo.while(%x = %zero) : tensor<f32>
  cond {
    %more = stablehlo.compare LT, %x, %ten : (tensor<f32>, tensor<f32>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %next = stablehlo.add %x, %step : tensor<f32>
    stablehlo.return %next : tensor<f32>
  }
  return %end : tensor<f32>
}"""


@pytest.fixture(params=["", pytest.param("sim:sm_90a", marks=needs_device)])
def session(request):
    session = scaleloom.compile(SOURCE, device=request.param).load()
    assert session(np.float32(4)) == 12
    return session


def test_ctrl_c_in_python(session):
    timer = threading.Timer(0.2, signal.raise_signal, [signal.SIGINT])
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            session(np.float32(0))
    finally:
        signal.signal(signal.SIGINT, before)
    assert session(np.float32(7)) == 14


def test_from_another_thread(session):
    with concurrent.futures.ThreadPoolExecutor() as pool:
        call = pool.submit(session, np.float32(0))
        while concurrent.futures.wait([call], timeout=0.02).not_done:
            session.interrupt()
    with pytest.raises(scaleloom.Error, match="the call was interrupted"):
        call.result()
    # With no call to stop, it does nothing.
    session.interrupt()
    assert session(np.float32(3)) == 12


@pytest.mark.parametrize("name", ["sl-run", "sl-interpret"])
def test_ctrl_c_in_a_tool(tmp_path, name):
    program = Program(tmp_path, SOURCE, [np.float32(0)])
    program.compile()
    files = set(tmp_path.iterdir())
    path = program.plan if name == "sl-run" else program.source
    # A shell has the jobs in its background ignore the signal.
    command = ["env", "--default-signal=INT", BIN / name, path, *program.inputs]
    with subprocess.Popen([*command, f"--output={tmp_path}/y.npy"]) as process:
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(0.5)
        process.send_signal(signal.SIGINT)
    assert process.returncode == -signal.SIGINT
    assert set(tmp_path.iterdir()) == files
