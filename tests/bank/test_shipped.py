from pathlib import Path

import pytest

import bayesfluid as bf


def test_three_banks_are_listed():
    assert bf.shipped_banks().set_index("name")["n_items"].to_dict() == {
        "arc_challenge": 1172,
        "gsm8k": 1000,
        "swebench_verified": 500,
    }


@pytest.mark.parametrize("name", ["arc_challenge", "gsm8k", "swebench_verified"])
def test_a_shipped_bank_is_compact_matches_its_card_and_tests_a_model(name):
    bank, card = bf.load_bank(name), Path(bf.shipped_banks().set_index("name")["card"][name])
    assert set(bank.groups) == {"scoring", "validation"}
    assert card.with_suffix(".nc").stat().st_size < 2e6
    assert bank.bank_id in card.read_text(encoding="utf-8")
    answers = dict(zip(bank.items, bank.scoring["intercept"].values > 0, strict=True))
    result = bf.evaluate(name, lambda ids: answers, max_items=30)
    assert (result.intervals, 15 < result.percentile < 85) == ("cross-validated", True)
