import threading

import pytest

torch = pytest.importorskip("torch")

from trivet.backend import IndexCheck  # noqa: E402
from trivet.nn.labels import _LabelCheck  # noqa: E402
from trivet_torch.backend import TorchBackend  # noqa: E402
from trivet_torch.index_record import IndexRecord  # noqa: E402

CHECK = IndexCheck("take", 0, 5)


@pytest.fixture(params=TorchBackend.devices())
def record(request):
    return IndexRecord(torch.device(request.param))


def test_a_bad_index_is_raised_once(record):
    record.words[record.slot(CHECK, False)] = -6
    with pytest.raises(IndexError, match="take: index -6 is out of range for axis 0 of size 5"):
        record.raise_if_bad()
    record.slot(CHECK, False)
    record.raise_if_bad()
    assert not record.words.any()


def test_an_unsigned_slot_holds_bits(record):
    record.words[record.slot(CHECK, True)] = -1
    with pytest.raises(IndexError, match=f"index {2**64 - 1} "):
        record.raise_if_bad()


def test_a_label_and_an_index_with_equal_checks_keep_their_own_words(record):
    record.slot(CHECK, False)
    record.words[record.slot(_LabelCheck(*CHECK), False)] = -6
    with pytest.raises(IndexError, match="index -1 "):
        record.raise_if_bad()


def test_further_bad_indices_become_notes(record):
    record.words[record.slot(CHECK, False)] = 7
    record.words[record.slot(IndexCheck("scatter", 1, 2), False)] = 9
    with pytest.raises(IndexError, match="index 7") as caught:
        record.raise_if_bad()
    assert "scatter: index 9" in caught.value.__notes__[0]


def test_the_words_are_not_read_unless_a_slot_was_handed_out(record):
    slot = record.slot(CHECK, False)
    record.raise_if_bad()
    record.words[slot] = 7
    record.raise_if_bad()
    assert record.slot(CHECK, False) == slot
    with pytest.raises(IndexError):
        record.raise_if_bad()


def test_an_error_outlives_a_full_table(record):
    address = record.words.data_ptr()
    record.words[record.slot(CHECK, False)] = 7
    for size in range(3 * len(record.words)):
        record.slot(IndexCheck("gather", 0, size), False)
    with pytest.raises(IndexError, match="take: index 7"):
        record.raise_if_bad()
    assert record.words.data_ptr() == address


@pytest.mark.parametrize("room", [0, 1, 255, 256])
def test_a_slot_stays_valid_for_256_calls(record, room):
    record.slot(CHECK, False)
    for size in range(len(record.words) - 1 - room):
        record.slot(IndexCheck("earlier", 0, size), False)
    slot = record.slot(CHECK, False)
    assert slot not in [record.slot(IndexCheck("later", 0, size), False) for size in range(256)]
    record.words[slot] = 7
    with pytest.raises(IndexError, match="take: index 7"):
        record.raise_if_bad()


def test_a_look_from_another_thread_waits_for_the_launch(record):
    errors, started = [], threading.Event()

    def look():
        started.set()
        try:
            record.raise_if_bad()
        except IndexError as error:
            errors.append(error)

    thread = threading.Thread(target=look)
    with record.lock:
        slot = record.slot(CHECK, False)
        thread.start()
        started.wait()
        record.words[slot] = 7
    thread.join()
    assert len(errors) == 1


def test_a_record_made_in_inference_mode_works_outside_it():
    with torch.inference_mode():
        record = IndexRecord(torch.device("cpu"))
    assert not record.words.is_inference()
