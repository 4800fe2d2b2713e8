import subprocess

from support import CHECKOUT


def test_the_github_workflow_passes_actionlint(optional_part):
    actionlint = optional_part("bin/actionlint", "actionlint")
    subprocess.run([actionlint, CHECKOUT / ".github/workflows/audit.yml"], check=True)
