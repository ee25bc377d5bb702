import contextlib
import threading

import pytest

from custody import BadInput
from custody.kit.folders import claimed


@pytest.mark.parametrize(("first", "second"), [(False, False), (False, True), (True, False)])
def test_a_second_run_is_refused(tmp_path, first, second):
    with (
        claimed(tmp_path, shared=first),
        pytest.raises(BadInput, match="another run"),
        claimed(tmp_path, shared=second),
    ):
        pass


def test_shards_share_a_folder_and_a_claim_that_waits_comes_after_them(tmp_path):
    events, waiting = [], threading.Event()

    def merge():
        with claimed(tmp_path, waiting=waiting.set):
            events.append("merged")

    with contextlib.ExitStack() as shards:
        for _ in range(2):
            shards.enter_context(claimed(tmp_path, shared=True))
        thread = threading.Thread(target=merge)
        thread.start()
        assert waiting.wait(30)
        events.append("shards done")
    thread.join()
    assert events == ["shards done", "merged"]
