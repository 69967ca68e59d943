import json

import pytest

from recurra.cli import main
from support.cells import MY_CELLS


def printed(capsys, *arguments):
    with pytest.raises(SystemExit) as stopped:
        main(["cells", *arguments])
    return stopped.value.code, *capsys.readouterr()


def test_the_list_names_every_cell_and_its_paper(capsys):
    _, out, _ = printed(capsys, "--json")
    cells = {cell["name"]: cell for cell in map(json.loads, out.splitlines())}
    assert set(cells) >= {"elman", "jordan", "lstm", "peephole", "mlstm", "gru", "gru-original"}
    assert "Krause et al. 2017" in cells["mlstm"]["description"]
    assert "\ngru-original  The gated recurrent unit" in printed(capsys)[1]


def test_equations_of_a_users_cell(capsys):
    code, out, _ = printed(capsys, f"{MY_CELLS}:mgu")
    assert code == 0
    assert out.endswith("  h[t] = (1 − f[t]) ⊙ h[t-1] + f[t] ⊙ n[t]\n")


def test_a_cell_with_sizes_of_its_own(capsys):
    _, out, _ = printed(
        capsys, f"{MY_CELLS.parents[1]}/src/recurra/cells/pytorch.py:projected_lstm"
    )
    assert "h[t] = W_r m[t]" in out


def test_an_unknown_cell(capsys):
    code, out, err = printed(capsys, "lsmt")
    assert (code, out) == (1, "")
    assert "no cell is called 'lsmt'" in err
