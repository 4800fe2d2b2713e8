"""Free the remotes of what no kept revision needs. `course.py` has the steps in their order."""
