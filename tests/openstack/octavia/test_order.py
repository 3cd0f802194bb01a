import itertools

from stoker_openstack.octavia import order


def test_moves_end_with_each_policy_in_its_position():
    stated = {"a": 1, "c": 3, "d": 4, "free": None}
    for start in itertools.permutations([*stated, "leaving"]):
        present, moved = list(start), []
        while move := order.next_move(present, stated):
            present.remove(move.id)
            present.insert(move.position - 1, move.id)
            assert move.id not in (*moved, "free", "leaving")
            moved.append(move.id)
        assert [id for id in present if id in stated] == ["a", "free", "c", "d"]


def test_positions_beyond_the_end_keep_their_order():
    assert order.wanted(["b", "a", "x"], {"a": 10, "b": 20, "x": None}) == ["x", "a", "b"]
