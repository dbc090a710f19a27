import os


def pytest_terminal_summary(terminalreporter):
    if "FUZZ_SECONDS" in os.environ:
        for report in terminalreporter.getreports("passed"):
            if tried := dict(report.user_properties).get("inputs"):
                terminalreporter.line(f"{tried:8,} inputs  {report.head_line}")
