from armnn.tools.cli import progress


def test_a_pipe_gets_a_line_for_each_stage_and_then_one_every_few_seconds(capsys, monkeypatch):
    monkeypatch.delenv("FORCE_COLOR", raising=False)
    calls = [(0, "first", 0), (1, "first", 1), (6, "first", 2), (7, "first", 3), (7, "a\x1bb", 0)]
    with progress.show_progress() as report:
        for now, stage, done in calls:
            monkeypatch.setattr(progress.time, "monotonic", lambda now=now: now)
            report(stage, done, 4)
    printed = capsys.readouterr()
    assert printed.err.splitlines() == ["[0/4] first", "[2/4] first", r"[0/4] a\x1bb"]
    assert not printed.out


def test_a_terminal_gets_a_bar_in_which_the_stage_stays_text(capsys, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    with progress.show_progress() as report:
        report("[/bold] stage", 1, 4)
    printed = capsys.readouterr()
    assert "[/bold] stage" in printed.err
    assert "\r" in printed.err
    assert not printed.out
