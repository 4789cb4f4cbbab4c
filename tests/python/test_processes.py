"""Exits, forks and Ctrl-C, each in an interpreter of its own."""

import sys
import textwrap

import pytest
from squares import UP

START = """
import os, signal, sys, threading, warnings
warnings.simplefilter("ignore", DeprecationWarning)  # Of a fork with threads, from Python 3.12 on.
import numpy as np
import saccade
model, video, folder = sys.argv[1:]
detector = saccade.Detector(model, "cpu")
picture = np.full((480, 640, 3), 255, np.uint8)
"""
# It has a video's first frames, and then stays silent.
STALLED_PIPE = """
reader, writer = os.pipe()
os.write(writer, b"YUV4MPEG2 W16 H16 F10:1 C420\\n" + (b"FRAME\\n" + bytes(384)) * 100)
pipe = f"/dev/fd/{reader}"
"""


@pytest.fixture
def run(run_program, build_dir, square_model, walks, tmp_path):
    def run(*parts):
        program = START + "".join(map(textwrap.dedent, parts))
        env = {"PYTHONPATH": str(build_dir / "python")}
        result = run_program(sys.executable, "-c", program, square_model, walks[0], tmp_path, env=env, timeout=120)
        assert result.stderr == ""
        return result.stdout

    return run


def test_daemon_threads_in_calls_at_the_exit(run):
    program = """
        engine = saccade.Engine(model, "cpu")
        boxes = np.random.default_rng(0).uniform(0, 99, (500, 4))
        calls = [
            lambda: detector(picture).draw(),
            lambda: detector.batch([picture] * 9),
            lambda: engine.run({"x": np.ones((1, 3, 48, 64))}),
            lambda: saccade.ops.nms(boxes, boxes[:, 0], 0.5),
            lambda: saccade.Detector(model, "cpu"),
            lambda: list(saccade.Video(video)),
            lambda: list(detector.stream(video)),
        ]
        at_work = threading.Barrier(len(calls) + 2)
        def repeat(call):
            call()
            at_work.wait()
            while True:
                call()
        def wait_for_frames():
            for frame in saccade.Video(pipe):
                if frame.number == 90:
                    at_work.wait()
        for call in calls:
            threading.Thread(target=repeat, args=[call], daemon=True).start()
        threading.Thread(target=wait_for_frames, daemon=True).start()
        at_work.wait()
        print("done")
    """
    assert run(STALLED_PIPE, program) == "done\n"


def test_an_exit_handler_can_still_wait_for_a_thread(run_program, build_dir, square_model):
    program = """
        import atexit, sys, threading
        go = threading.Event()
        atexit.register(lambda: (go.set(), thread.join()))
        import numpy, saccade
        detector = saccade.Detector(sys.argv[1], "cpu")
        picture = numpy.full((9, 9), 255, numpy.uint8)
        thread = threading.Thread(target=lambda: go.wait() and print(len(detector(picture))), daemon=True)
        thread.start()
    """
    env = {"PYTHONPATH": str(build_dir / "python")}
    assert run_program(sys.executable, "-c", textwrap.dedent(program), square_model, env=env).stdout == "1\n"


def test_a_fork_leaves_the_parents_videos_alone(run):
    program = """
        frames, stream = saccade.Video(video), detector.stream(video)
        out = saccade.VideoWriter(folder + "/out.mp4", like=frames)
        out.write(next(frames))
        detector.batch([picture] * 9)
        if os.fork() == 0:
            for use in lambda: next(frames), lambda: next(stream), lambda: out.write(picture):
                try:
                    use()
                except saccade.Error as error:
                    print("before a fork" in str(error))
            print(len(list(saccade.Video(video))))
            sys.exit()
        assert os.wait()[1] == 0
        for frame in frames:
            out.write(frame)
        out.close()
        print(len(list(stream)), len(list(saccade.Video(folder + "/out.mp4"))))
    """
    assert run(program).split() == ["True"] * 3 + [str(len(UP))] * 3


def test_a_task_on_the_cpu_serves_a_forked_process(run):
    program = """
        def batches():
            return len(detector.batch([picture] * 9)), len(list(detector.stream(video)))
        def in_a_child(work):
            if os.fork() == 0:
                try:
                    print(len(detector(picture)), work(), flush=True)
                except saccade.Error as error:
                    print(len(detector(picture)), "spawn" in str(error), flush=True)
                sys.exit()
            assert os.wait()[1] == 0
        detector(picture)
        in_a_child(batches)
        batches()
        in_a_child(batches)
    """
    assert run(program) == f"1 (9, {len(UP)})\n1 True\n"


def test_a_child_can_drop_a_task_that_keeps_threads_for_decoding(run):
    program = """
        detector(picture).save(folder + "/a.png")
        detector.batch([folder + "/a.png"] * 9)
        if os.fork() == 0:
            signal.alarm(20)
            del detector
            sys.exit()
        print(os.wait()[1], len(detector.batch([folder + "/a.png"] * 9)))
    """
    assert run(program) == "0 9\n"


def test_a_child_can_be_the_first_to_decode_a_batch(run):
    program = """
        detector(picture).save(folder + "/a.png")
        if os.fork() == 0:
            signal.alarm(20)
            print(len(detector.batch([folder + "/a.png"] * 9)), flush=True)
            del detector
            sys.exit()
        print(os.wait()[1])
    """
    assert run(program) == "9\n0\n"


def test_a_fork_just_after_a_run_inherits_no_held_lock(run):
    """The CPU's threads fall asleep within a millisecond. One fork in 300 would catch them at it."""
    program = """
        import random, time
        random.seed(0)
        for _ in range(1000):
            detector(picture)
            moment = time.perf_counter() + random.uniform(0, 1e-3)
            while time.perf_counter() < moment:
                pass
            if os.fork() == 0:
                signal.alarm(20)
                os._exit(len(detector(picture)))
            assert os.waitstatus_to_exitcode(os.wait()[1]) == 1
        print("done")
    """
    assert run(program) == "done\n"


@pytest.mark.parametrize("frames", ["saccade.Video(pipe)", "detector.stream(pipe)"])
def test_a_signal_ends_a_wait_for_frames(run, frames):
    program = f"""
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        try:
            for frame in {frames}:
                signal.setitimer(signal.ITIMER_REAL, 0.3)
        except KeyboardInterrupt:
            print("interrupted")
    """
    assert run(STALLED_PIPE, program) == "interrupted\n"
