"""Defines the checks that a release records for each object, and their results."""

import enum


class Check(enum.StrEnum):
    """A check that `krepro release` runs."""

    AUDIT = "audit"
    SHARDS = "check-shards"
    PUBLISHED = "published"
    LINT = "lint"
    NUMERICS = "numerics"


class Result(enum.StrEnum):
    """How an object fared in a check. Only `PASSED` means that all of it passed the whole check."""

    PASSED = "passed"
    ACCEPTED = "findings accepted"  # by `accept_lint`
    HAS_FINDINGS = "has findings"  # which are only warnings, as it has no source to fix
    NOT_CHECKED = "not checked"  # lint could not follow all of its code
    SAMPLED = "sampled"  # only some workgroups ran
    HAZARD_ALLOWED = "hazard allowed"  # by a case of the reference
    SAMPLED_AND_ALLOWED = "sampled, hazard allowed"
    NOT_COVERED = "not covered"  # by the reference
    NO_REFERENCE = "no reference"


Results = dict[Check, Result]
