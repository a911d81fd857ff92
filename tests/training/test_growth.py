import pytest

from rigvitals.training.growth import Growth
from rigvitals.training.trend import Trend

MIB = 2**20
PID, WORKER = 1, 2
STEP, LOADING, VALIDATING = "on_train_batch_end", "on_train_batch_start", "on_validation_batch_end"
VALIDATION = ["on_validation_start", *["on_validation_batch_start", VALIDATING] * 4, "on_validation_end"]
VALIDATION += ["the end of validation"]


def fit(epochs=5, last_steps=8):
    yield from ((hook, 0) for hook in ("on_fit_start", "on_train_start"))
    for epoch in range(epochs):
        steps = [LOADING, STEP] * (8 if epoch < epochs - 1 else last_steps)
        yield from ((hook, epoch) for hook in ("on_train_epoch_start", *steps, *VALIDATION, "on_train_epoch_end"))
    yield from ((hook, epochs) for hook in ("on_train_end", "the end of training", "on_fit_end"))


def follow(change_mib, hooks=None, reuses=True):
    """`change_mib` gives what the job takes or frees just before a hook. The heap never shrinks, as with small blocks.

    Returns the growth, and all that it said on the way.
    """
    growth, resident, freed, news = Growth(PID), 500, 0, []
    for hook, epoch in hooks or fit():
        change = change_mib(hook, epoch)
        reused = change if change < 0 else min(change, freed) * reuses
        resident, freed = resident + change - reused, freed - reused
        news += filter(None, [growth.see(hook, epoch, {PID: resident * MIB}, freed * MIB)])
    growth.finish()
    return growth, news


def at(**changes):
    return lambda hook, _: changes.get(hook, 0)


def test_a_leak_is_named_after_two_epochs_and_again_at_each_doubling():
    growth, news = follow(at(on_validation_batch_end=10), fit(9))
    assert (growth.growing_phase(), growth.by_phase()) == ("validation", {"validation": 360 * MIB, "training": 0})
    assert [words.split()[4] for words in news] == ["80.0", "160", "320"]
    assert news[0].endswith("between on_validation_batch_start and on_validation_batch_end")


@pytest.mark.parametrize("jumps_in", [0, 2, 4])
def test_a_small_leak_is_named_beside_one_large_jump_in_another_phase(jumps_in):
    growth, _ = follow(lambda hook, epoch: 25 * (hook == STEP and epoch == jumps_in) + 5 * (hook == VALIDATING))
    assert growth.by_phase() == {"validation": 100 * MIB, "training": 0}


def test_what_a_step_holds_until_the_next_batch_is_loaded_hides_no_leak():
    assert follow(at(on_train_batch_end=100, on_train_batch_start=-100))[0].growing_phase() is None
    growth, _ = follow(at(on_train_batch_end=100, on_train_batch_start=-100, on_validation_batch_end=5))
    assert growth.growing_phase() == "validation"


def test_two_phases_that_leak_are_both_named():
    growth, _ = follow(at(on_train_batch_start=5, on_validation_batch_end=5))
    assert growth.by_phase() == {"training": 200 * MIB, "validation": 100 * MIB}
    assert growth.verdict().count("memory grows in") == 2


def test_one_hook_that_clears_what_both_phases_collect_leaves_a_third_place():
    growth, _ = follow(at(**{STEP: 10, VALIDATING: 30, "the end of validation": 20, "on_train_epoch_end": -200}))
    assert growth.verdict().startswith("memory grows in validation: 100 MiB so far")
    assert growth.verdict().endswith("between on_validation_end and the end of validation")


def test_a_cache_that_takes_some_epochs_to_fill_is_not_blamed_in_the_end():
    growth, _ = follow(lambda hook, epoch: 10 * (hook == STEP and epoch < 4), fit(8))
    assert (growth.growing_phase(), growth.verdict()) == (None, "no phase keeps adding to memory")


def test_an_epoch_that_is_cut_short_does_not_pass_for_the_end_of_a_leak():
    assert follow(at(on_train_batch_end=5), fit(4, last_steps=1))[0].growing_phase() == "training"


def test_a_large_rise_is_told_before_its_epoch_ends_but_not_called_a_leak():
    growth, news = follow(at(on_train_batch_end=100, on_train_epoch_end=-800))
    assert [words.partition(" in this epoch")[0] for words in news] == [
        f"training has taken {n} MiB" for n in (300, 600)
    ]
    assert growth.growing_phase() is None


def test_a_heap_that_does_not_reuse_what_is_cleared_is_told_but_blames_no_phase():
    growth, _ = follow(at(on_validation_batch_end=10, on_train_epoch_end=-40), reuses=False)
    assert growth.growing_phase() is None
    assert growth.verdict().endswith("malloc holds on to 200 MiB more that the job has freed")


@pytest.mark.parametrize(("cleared", "phase"), [(0, "validation"), (-80, None)])
def test_a_validation_on_its_own_is_judged_by_its_batches(cleared, phase):
    changes = {VALIDATING: 20, "the end of validation": cleared}
    growth, _ = follow(lambda hook, _: changes.get(hook, 0), [(hook, 0) for hook in VALIDATION])
    assert growth.growing_phase() == phase


@pytest.mark.parametrize("leak_mib", [0, 2])
@pytest.mark.parametrize(
    ("collects", "clears"), [(VALIDATING, "on_validation_start"), (STEP, "on_validation_end")], ids=["scores", "losses"]
)
def test_one_long_epoch_is_judged_from_validation_to_validation(collects, clears, leak_mib):
    held = []

    def change(hook, _):
        if hook == clears:
            return -sum(held.pop() for _ in list(held))
        held.extend([30] * (hook == collects))
        return 30 * (hook == collects) + leak_mib * (hook == LOADING)

    steps = [LOADING, STEP] * 8
    hooks = ["on_train_start", "on_train_epoch_start", *[*steps, *VALIDATION] * 5, *steps[:-2], "on_train_end"]
    growth, _ = follow(change, [(hook, 0) for hook in hooks])
    assert sum(growth.by_phase().values()) == pytest.approx(40 * leak_mib * MIB, rel=0.01)
    assert (growth.growing_phase() is None) == (not leak_mib)


@pytest.mark.parametrize(("replaced", "phase"), [(False, "training"), (True, None)])
def test_a_worker_counts_for_what_it_adds_over_the_epochs_that_it_lives(replaced, phase):
    growth, size = Growth(PID), 900
    for hook, epoch in fit():
        size += 10 * (hook == LOADING)
        workers = {} if hook in ("on_fit_start", "on_fit_end") else {WORKER + replaced * epoch: size * MIB}
        growth.see(hook, epoch, {PID: 900 * MIB} | workers, 0)
    assert growth.growing_phase() == phase


@pytest.mark.parametrize(("rising", "rise"), [(10_000, 10_000), (5_000, 0)])
def test_a_long_series_is_judged_by_its_end(rising, rise):
    trend = Trend()
    for number in range(10_000):
        trend.add(int(number < rising))
    assert trend.steady_rise() == rise
