from kdqn_daemon.cloud import migrations

LISTED = [{"name": name} for name in "abcde"]


def names(known):
    found = migrations.flavors_by_row({n: {"original_name": x} for n, x in known.items()}, LISTED)
    return {row: each.get("name") or each["original_name"] for row, each in found.items()}


def test_rows_below_a_known_one_follow_from_the_order():
    assert names({3: "c"}) == {1: "a", 2: "b", 3: "c"}


def test_nothing_is_guessed_where_a_flavor_was_deleted():
    assert names({3: "b", 5: "d"}) == {3: "b", 4: "c", 5: "d"}
