"""The docs, followed as written."""

import re
import shlex
from pathlib import Path

from support.processes import hansa, result_in
from support.samples import vertical

ROOT = Path(__file__).parents[1]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def test_two_organisations_reach_a_first_run_in_five_commands(deployment, tmp_path):
    vertical(tmp_path)
    (tmp_path / "job.yaml").write_text(blocks("docs/deployment.md", "yaml")[0])
    install, *commands = "".join(blocks("docs/deployment.md", "sh")).splitlines()
    assert (install, len(commands)) == ("pip install .", 4)
    for command in commands:
        _, *words = shlex.split(re.sub(r"\S+:7443", f"127.0.0.1:{deployment.port}", command))
        if words[0] in ("server", "client"):
            deployment.start(words[0], *words)
        else:
            hansa(*words, cwd=tmp_path)
    assert result_in(tmp_path / "results")["metrics"]["auc"] > 0.85

    (tmp_path / "insurer.csv").write_text("id,debt,plan\nnewcomer,9000,silver\n")
    (tmp_path / "new.csv").write_text("id,age\nnewcomer,50\n")
    hansa("predict", "coordinator", "--input", "new.csv", "--output", "p.csv", cwd=tmp_path)
    assert "newcomer,accepted" in (tmp_path / "p.csv").read_text()
