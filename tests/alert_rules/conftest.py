import pytest

from nodeward.programs.debian import find_promtool


@pytest.fixture(scope="session")
async def promtool():
    return await find_promtool(print)
