"""Other people's files, against figures from pomdp-solve and SARSOP and against our own domains."""

import csv
import re

import numpy as np
import pytest
from dense_models import assert_same_model, best_value

from pomdp_gym import read_model
from pomdp_gym.domains.rocksample.model import RockSample
from pomdp_gym.domains.tag.model import Tag
from pomdp_gym.formats import ModelFileError

pytestmark = pytest.mark.filterwarnings("ignore::pomdp_gym.ModelWarning")

INVALID = {
    "wild/crowdtp_test.pomdp": "line 5: .*'obersvations'. Did you mean 'observations'",
    "wild/namoshizun_GridWorld.POMDP": "line 8: `costs:`",
    "wild/pobax_paint.POMDP": "line 79: .*action 'paint', next state 'TERM' sum to 2",
    "wild/pomdpsolve_ejs4.POMDP": "line 1: the file gives no discount",
    "wild/reveal_belief_not_suff.pomdp": "line 15: `atom`",
}
LARGEST = "pomdpx/RockSample_11_11.pomdpx"


def expected_rows(corpus):
    with (corpus / "expected.tsv").open() as file:
        return {row["file"]: row for row in csv.DictReader(file, delimiter="\t")}


def assert_sizes(model, row):
    found = model.state_count, model.action_count, model.file_observation_count, model.visible_count
    columns = ("states", "actions", "observations", "fully_observed_values")
    assert found == tuple(int(row[column]) for column in columns), row["file"]


def test_every_file_loads_or_is_refused_with_its_cause(corpus):
    for name, row in expected_rows(corpus).items():
        if name in INVALID:
            with pytest.raises(ModelFileError, match=INVALID[name]):
                read_model(corpus / name)
        elif name != LARGEST:
            model = read_model(corpus / name)
            assert_sizes(model, row)
            assert (model.discount, model.is_cost) == (
                float(row["discount"]),
                row["values"] == "cost",
            )
            if value := re.search(
                r"horizon-3 value at start \(pomdp-solve\) = ([^;]+)", row["notes"]
            ):
                assert best_value(model, 3) == pytest.approx(float(value[1]), rel=1e-5, abs=1e-9)


def test_a_supplied_discount_mends_ejs4(corpus):
    name = "wild/pomdpsolve_ejs4.POMDP"
    assert_sizes(read_model(corpus / name, discount=0.9), expected_rows(corpus)[name])


def test_the_two_formats_agree_on_hallway(corpus):
    classic, xml = (
        read_model(corpus / name) for name in ("classic/Hallway.pomdp", "pomdpx/Hallway.pomdpx")
    )
    assert best_value(classic, 2) == pytest.approx(best_value(xml, 2))
    names = ("classic/tiger.95.POMDP", "pomdpx/Tiger.pomdpx")
    assert_same_model(*(read_model(corpus / name) for name in names))


def test_float_reset_sees_the_previous_state(corpus):
    tables = read_model(corpus / "classic/floatreset.pomdp").tables
    assert tables.continuing(1, observation=1).toarray()[:, 0].tolist() == [1, 0, 0, 0, 0]


@pytest.mark.parametrize(
    ("name", "departures"),
    [("classic/TagAvoid.pomdp", [589, 773, 834, 837]), ("pomdpx/TagAvoid.pomdpx", [])],
)
def test_tag_agrees(corpus, name, departures):
    model = read_model(corpus / name, end_on_absorbing=True)
    ours, theirs = Tag().tables, model.tables
    playing = np.flatnonzero(np.arange(870) % 30 < 29)
    np.testing.assert_allclose(theirs.start, ours.start, atol=1e-12)
    for action, their_action in enumerate([0, 2, 1, 3, 4]):
        paid = theirs.expected_reward[their_action, playing]
        np.testing.assert_allclose(paid, ours.expected_reward[action, playing])
        moves = theirs.continuing(their_action).toarray()
        differing = np.abs(moves - ours.continuing(action).toarray()).max(axis=1) > 1e-5
        if action < 4:
            assert np.intersect1d(np.flatnonzero(differing), playing).tolist() == departures
        else:
            # The file freezes the opponent after a failed tag.
            assert np.array_equal(moves[playing, playing], paid < 0)
        seen, our_seen = readings(theirs, their_action, 31), readings(ours, action, 31)
        arrivals = np.intersect1d(np.flatnonzero(seen.any(axis=1) & our_seen.any(axis=1)), playing)
        assert len(arrivals) > 300
        np.testing.assert_allclose(seen[arrivals], our_seen[arrivals])


def readings(tables, action, count):
    """[S, count] The probability of each reading on arriving in a state without an ending."""
    first, end = tables.first_outcome[
        [action * tables.state_count, (action + 1) * tables.state_count]
    ]
    outcomes = first + np.flatnonzero(~tables.terminates[first:end])
    arrivals, firsts = np.unique(tables.next_state[outcomes], return_index=True)
    cells = tables.sensor[tables.sensor_row[outcomes[firsts]]].tocoo()
    result = np.zeros((tables.state_count, count))
    result[arrivals[cells.row], cells.col % count] = cells.data
    return result


@pytest.mark.parametrize(
    ("name", "size"),
    [
        ("classic/RockSample_4_4.pomdp", 4),
        ("classic/RockSample_7_8.pomdp.gz", 7),
        ("pomdpx/RockSample_7_8.pomdpx", 7),
        pytest.param(LARGEST, 11, marks=pytest.mark.slow),
    ],
)
def test_rocksample_agrees(corpus, name, size):
    model = read_model(corpus / name, end_on_absorbing=True)
    assert_sizes(model, expected_rows(corpus)[name])
    ours, theirs = RockSample(size=size).tables, model.tables
    count, actions = ours.state_count, ours.action_count
    np.testing.assert_allclose(theirs.start[:count], ours.start, atol=1e-6)
    # The files put sampling last, and have one outcome for each action and state, as we do.
    for action, their_action in enumerate([0, 1, 2, 3, actions - 1, *range(4, actions - 1)]):
        mine = slice(action * count, (action + 1) * count)
        other = slice(their_action * theirs.state_count, their_action * theirs.state_count + count)
        assert np.array_equal(theirs.reward[other], ours.reward[mine])
        # The files also terminate on the −100 events.
        ends = ours.terminates[mine] | (ours.reward[mine] == -100)
        assert np.array_equal(theirs.terminates[other], ends)
        assert np.array_equal(theirs.next_state[other][~ends], ours.next_state[mine][~ends])
        if action > 4:
            # The largest file repeats rock 1's sensor for rock 10.
            check = 6 if action == 15 else action
            good_then_bad = readings(theirs, their_action, 3)[:count, :2]
            np.testing.assert_allclose(good_then_bad, readings(ours, check, 3)[:, 1::-1], atol=1e-6)
