import json

from hypothesis import given, seed
from hypothesis import strategies as st

from bridge.publication.text_map import TextMap
from harness.properties import SEED, examples

KEYS = st.text("a=/, {}é\\", max_size=3)
VALUES = st.dictionaries(KEYS, st.text("a1:, ", max_size=3))


@seed(SEED)
@examples(300)
@given(VALUES, VALUES, st.sets(KEYS))
def test_it_reads_and_is_edited_as_a_dict_is(before, changed, without):
    without -= changed.keys()
    expected = {key: value for key, value in (before | changed).items() if key not in without}
    assert TextMap.of(before).edited(changed, without).text == json.dumps(expected).encode()
    for key in (*before, *changed, *without):
        assert TextMap.of(before).get(key) == before.get(key)
    assert (list(TextMap.of(before)), len(TextMap.of(before))) == (list(before), len(before))


def test_so_it_does_with_many_keys_at_once():
    before = {f"p={number}": str(number) for number in range(300)}
    changed, without = {f"p={number}": "new" for number in range(200, 400)}, [f"p={number}" for number in range(100)]
    edited = TextMap.of(before).edited(changed, without)
    expected = {key: value for key, value in (before | changed).items() if key not in without}
    assert edited.text == json.dumps(expected).encode()
    assert [edited.get(f"p={number}") for number in range(500)] == [expected.get(f"p={n}") for n in range(500)]
