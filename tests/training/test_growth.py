from rigvitals.training.growth import Growth

MIB = 2**20
EPOCH = ["on_train_epoch_start", *["on_train_batch_start", "on_after_backward", "on_train_batch_end"] * 4]
EPOCH += ["on_validation_start", *["on_validation_batch_start", "on_validation_batch_end"] * 4, "on_validation_end"]
FIT = ["setup", "on_train_start", *[*EPOCH, "on_train_epoch_end"] * 5, "on_train_end", "teardown"]


def follow(change_mib):
    """`change_mib` gives what is added just before each hook. Returns the growth, and all that it said on the way."""
    growth, held, news = Growth(), 500 * MIB, []
    for hook in FIT:
        held += change_mib(hook) * MIB
        growth.see(hook, {1: held})
        news += filter(None, [growth.news()])
    return growth, news


def test_a_small_leak_in_validation_is_named_beside_a_large_start_in_training():
    first = iter([900])
    growth, news = follow(
        lambda h: next(first, 0) if h == "on_after_backward" else 10 * (h == "on_validation_batch_end")
    )
    assert (growth.growing_phase(), growth.by_phase()["validation"]) == ("validation", 190 * MIB)
    assert [words.split()[4] for words in news] == ["40.0", "80.0", "160"]
    assert news[0].endswith("between on_validation_batch_start and on_validation_batch_end")


def test_a_leak_in_loading_training_data_is_named():
    growth, _ = follow(lambda hook: 5 * (hook == "on_train_batch_start"))
    assert growth.growing_phase() == "training"
    assert growth.verdict().endswith("between on_train_batch_end and on_train_batch_start")


def test_memory_that_is_given_back_is_no_growth():
    changes = {"on_after_backward": 400, "on_train_batch_end": -400}
    growth, news = follow(lambda hook: changes.get(hook, 0))
    assert (growth.growing_phase(), news) == (None, [])
    changes = {"on_validation_end": 400, "on_train_epoch_end": -400}
    assert follow(lambda hook: changes.get(hook, 0))[0].growing_phase() is None


def test_a_worker_counts_for_what_it_adds_while_it_lives():
    growth = Growth()
    growth.see("on_train_start", {1: 900 * MIB})
    for worker_mib in (None, None, 900, 950):
        growth.see("on_train_batch_end", {1: 900 * MIB} | ({2: worker_mib * MIB} if worker_mib else {}))
    assert growth.by_phase() == {"training": 50 * MIB}
    growth.see("on_train_batch_end", {1: 900 * MIB})
    assert growth.by_phase() == {"training": 0}
