"""The kit as a pytest test. It needs no entry point, so other projects' runs never load it."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from armnn.plugins.registry import BackendFactory
from armnn.testing.cases import Case


def conformance_tests(
    backend_id: str,
    *,
    cases: Iterable[Case] = (),
    operators: Iterable[str] | None = None,
    options: Mapping[str, Any] | None = None,
    factory: BackendFactory | str | None = None,
    rtol: float = 0.0,
    atol: float = 0.0,
    seed: int = 0,
    generated: int | None = None,
    timeout: float = 60.0,
    jobs: int | None = None,
    graphs: int | None = None,
    budget: float | None = None,
) -> Callable[[Path], None]:
    """Return a pytest test that runs the kit. Assign it to a name that starts with `test_`.

    Args:
        cases: Models of your own, for custom operators or patterns.
        operators: Run ONNX's cases and generated ones for these operators only.
        options: The backend's options.
        factory: For a backend that is not installed: its class or factory, which a child process
            must be able to import, or "module:name".
        rtol: With `atol`, the least tolerance for floats, for a device of lower precision.
        atol: See `rtol`.
        seed: Another number gives other generated cases.
        generated: How many generated cases each claimed operator, group or pattern gets.
        timeout: Seconds after which a case counts as hung.
        jobs: How many child processes run cases at once.
        graphs: How many random graphs of 10 to 40 layers it gets.
        budget: Seconds to spread over the cases. The report says what was left out.
    """
    from armnn.testing.check import CheckSettings, check_backend

    settings = CheckSettings(
        cases=tuple(cases),
        operators=None if operators is None else tuple(operators),
        options=options or {},
        factory=factory,
        rtol=rtol,
        atol=atol,
        seed=seed,
        generated=generated,
        timeout=timeout,
        jobs=jobs,
        graphs=graphs,
        budget=budget,
    )

    def test_conformance(tmp_path: Path) -> None:
        import pytest

        report = check_backend(backend_id, settings, tmp_path)
        print(report.to_markdown())  # shown by -s and -rP, and beside a failure
        if not report.passed:
            pytest.fail("\n".join([report.verdict, *report.findings()][:-1]), pytrace=False)

    return test_conformance
