from pathlib import Path

import pytest

import bayesfluid as bf
from bayesfluid.harness.matching import CHOICE, Document, match_items

SUMS = [Document(f"t/{at}", (f"What is {at} + 1?",)) for at in range(100)]


def test_text_goes_before_the_id():
    texts = {"t/0": "Q: what  is 1+1?\nA:", "t/1": "What is 0 + 1?", "t/2": ""}
    assert match_items(texts, SUMS) == {"t/0": "t/1", "t/1": "t/0", "t/2": "t/2"}
    with pytest.raises(bf.InputError, match="No single document"):
        match_items({"t_0": "What is 1 - 1?"}, SUMS)


def test_choices_tell_apart_documents_with_one_question():
    documents = [
        Document(f"t/{at}", ("Which?",), tuple(choices)) for at, choices in enumerate(["ab", "cd", "cd"])
    ]
    texts = {f"t_{at}": CHOICE.join(["Which?", *choices]) for at, choices in enumerate(["dc", "ab", "cd"])}
    assert match_items(texts, documents) == {"t_0": "t/1", "t_1": "t/0", "t_2": "t/2"}
    assert match_items({"t/1": "Which?"}, documents) == {"t/1": "t/1"}
    with pytest.raises(bf.InputError, match="No single document"):
        match_items({"t_0": "Which?"}, documents)


def test_a_question_of_two_subjects_stays_in_its_own():
    documents = [Document(name, ("Which?",)) for name in ("mmlu_anatomy/4", "mmlu_virology/7")]
    assert match_items({"mmlu_virology_0": "Which?"}, documents) == {"mmlu_virology_0": "mmlu_virology/7"}


def test_a_few_lost_texts_are_left_out_and_more_refuse_the_run():
    texts = {f"t_{at}": document.texts[0] for at, document in enumerate(SUMS)}
    with pytest.warns(bf.BayesfluidWarning, match="2 of the bank's 100 items.*not asked"):
        assert len(match_items(texts, SUMS[2:])) == 98
    with pytest.raises(bf.InputError, match="3 of the bank's 100 items"):
        match_items(texts, SUMS[3:])


def test_an_id_whose_text_differs_warns_unless_a_log_cut_it_short():
    with pytest.warns(bf.BayesfluidWarning, match="matched by id alone"):
        assert match_items({"t/5": "A sum."}, SUMS) == {"t/5": "t/5"}
    assert match_items({"t/5": "What is 5...\n(content truncated)"}, SUMS) == {"t/5": "t/5"}


def test_a_bare_number_is_no_id():
    with pytest.raises(bf.InputError, match="no text to match"):
        match_items({"5": ""}, SUMS)


@pytest.mark.parametrize(
    ("items", "message"), [(["musr/c3"], "column numbers"), (["gsm8k_3"], "task/doc_id"), ([], "no items")]
)
def test_samples_need_lm_evals_ids(items, message):
    with pytest.raises(bf.InputError, match=message):
        bf.export_samples(items, "samples.json")
    assert not Path("samples.json").exists()
