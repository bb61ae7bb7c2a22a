"""Prints one JSON line for each ordinary node case on an engine with CpuRef behind it.

It runs as a process of its own, so that a test outlives an engine that kills it.
"""

import json
import sys
from dataclasses import replace

import armnn
from armnn.testing.node_cases import node_cases
from tests.support.node_suite import find_difference, find_failure

LOOSE = {"rtol": 1e-2, "atol": 1e-3}


def judge(case, engine):
    """Return whether the engine ran every layer, and how the case fails, strictly and loosely."""
    try:
        with armnn.Session(case.model, [engine, "CpuRef"], strict=True) as session:
            outputs = list(session.run(case.inputs).values())
    except armnn.ArmNNError as error:
        return False, str(error), str(error)
    return (
        {placed.backend for placed in session.placement} == {engine} and not session.fallbacks,
        find_difference(outputs, case.expected, case.rtol, case.atol),
        find_difference(outputs, case.expected, **LOOSE),
    )


def main(engine):
    for case in node_cases():
        if not case.ordinary:
            continue
        print(case.name, file=sys.stderr, flush=True)
        by_itself, failure, loose_failure = judge(case, engine)
        is_wrong = (
            failure
            and loose_failure
            and not case.random
            and find_failure(replace(case, **LOOSE), ["CpuRef"]) is None
        )
        outcome = {
            "name": case.name,
            "by_itself": by_itself,
            "is_random": case.random,
            "failure": failure,
            "wrong": loose_failure if is_wrong else None,
        }
        print(json.dumps(outcome))


if __name__ == "__main__":
    main(sys.argv[1])
