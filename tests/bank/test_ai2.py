import numpy as np
import pandas as pd
import pytest

import bayesfluid as bf


@pytest.mark.parametrize(
    "text", [",a,b\nq1,1.5,-0.25\nq2,0.5,2\n", "\ufeffItem;A;B\r\nq1;1,5;-0,25\r\nq2; 0,5;2\r\n"]
)
def test_import_and_export(tmp_path, text):
    (tmp_path / "in.csv").write_text(text, encoding="utf-8", newline="")
    bank = bf.import_bank(tmp_path / "in.csv")
    table = bf.item_parameters(bank)
    np.testing.assert_allclose(
        table[["discrimination", "difficulty", "difficulty_upper"]], [[1.5, -0.25, -0.25], [0.5, 2, 2]]
    )
    bank.save(tmp_path / "a.nc")
    bf.export_bank(tmp_path / "a.nc", tmp_path / "out.csv")
    assert pd.read_csv(tmp_path / "out.csv", index_col=0).to_dict("list") == {
        "a": [1.5, 0.5],
        "b": [-0.25, 2],
    }
    assert bf.import_bank(tmp_path / "out.csv").bank_id == bank.bank_id


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (",a,b\nq1,1,x\n", "'q1' has b = 'x'"),
        (",a,b\nq1,1,\n", "'q1' has b = ''"),
        (",a\nq1,1\n", "needs the column 'b'"),
        (",a,b\nq1,1,0\nq1,1,0\n", "more than once"),
        (",a,b\nq1,-1,0\n", "logarithms"),
        (",a,b\nx/1,1,0\ny/1,1,0\n", "several benchmarks"),
    ],
)
def test_bad_parameters_are_refused(tmp_path, text, message):
    (tmp_path / "in.csv").write_text(text)
    with pytest.raises(bf.InputError, match=message):
        bf.import_bank(tmp_path / "in.csv")


def test_several_dimensions_do_not_export(exact_bank, world_3d, tmp_path):
    with pytest.raises(bf.InputError, match="one dimension"):
        bf.export_bank(exact_bank(world_3d), tmp_path / "a.csv")
