import sys

from hubbub_cli import connecting


def test_a_command_that_never_answers_is_pointed_out_before_the_timeout(cli, monkeypatch):
    monkeypatch.setattr(connecting, "NOTICE_DELAY_SECONDS", 0)
    result = cli("check", "--timeout", 1, "--", sys.executable, "-S", "-c", "import sys; sys.stdin.read()")
    assert "has not answered yet. The timeout is 1 s. A command must serve MCP" in result.err
    assert result.status == 1
