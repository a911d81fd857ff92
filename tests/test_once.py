from rigvitals.once import MAX_REMEMBERED, Once


def test_a_thing_is_said_again_only_after_its_time():
    once = Once(again_after_s=300)
    said = [once.is_new(what, now) for what, now in [("a", 0), ("a", 299), ("b", 299), ("a", 300), ("b", 300)]]
    assert said == [True, False, True, True, False]


def test_ever_new_things_are_said_at_a_bounded_rate():
    once = Once(again_after_s=300)
    assert sum(once.is_new(number) for number in range(MAX_REMEMBERED + 50)) == MAX_REMEMBERED
    assert once.is_new("later", 300)
