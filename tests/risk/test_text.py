from hypothesis import given, settings
from hypothesis import strategies as st

from riskwake.risk.text import Digest, tokenise

PIECES = st.sampled_from(
    [*" \n\xa0'\u2019:/-.,_Σς東京İ\ud800", "1,250.50", "Refund", "v2", "x" * 70]
)


@settings(derandomize=True, max_examples=300)
@given(st.lists(PIECES | st.characters(), max_size=30).map("".join))
def test_a_text_is_digested_as_its_tokens_are(text):
    whole, apart = Digest(text), Digest(" ".join(tokenise(text)))
    assert (whole.words, whole.values) == (apart.words, apart.values)
    assert whole.terms.tolist() == apart.terms.tolist()
