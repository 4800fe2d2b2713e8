"""Answer questions from git's history: trace an artifact, rebuild it, and say how it changed.

`revisions.History` reads the files of any one commit. The story of many commits is built in layers:

    lock_log       Step: a commit with the locks that it changed. LockLog: all steps, and their ancestry
    differences    Difference: an object in a commit against one parent, with renames joined
    versions       Version: the difference that a commit is responsible for, which matters in a merge
    identities     a number for each object or op, which stays the same when it is renamed
    op_lineage     OpLineage: one op's paths and steps

`timeline` (one object), `op_history` (one op's regressions), `trends` (the report's plots) and
`krepro.history` present these.
"""
