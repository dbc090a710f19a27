"""The policies in force, which follow their files."""

import asyncio
import logging
from collections.abc import Callable

from nodeward.config.loading import policies_of, policy_files
from nodeward.config.models import Config
from nodeward.errors import ConfigError

log = logging.getLogger(__name__)

_LOOK_EVERY = 1.0


class LivePolicies:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._read = self._contents()
        self.specs = policies_of(config)
        # Why the files on disk are not the policies in force.
        self.refused = ""
        self.listeners: list[Callable[[], None]] = []

    async def follow(self) -> None:
        previous = self._read
        while True:
            await asyncio.sleep(_LOOK_EVERY)
            contents = self._contents()
            # Half a file can be a valid policy with no limits, so wait until it stops changing.
            if contents == previous != self._read:
                self._read = contents
                self._reload()
            previous = contents

    def _reload(self) -> None:
        try:
            self.specs, self.refused = policies_of(self._config), ""
        except ConfigError as error:
            self.refused = f"A changed policy was refused, and the old one stays: {error}"
            log.error(self.refused)  # noqa: TRY400 - the message is the whole story
            return
        log.info("The policies were reloaded.")
        for listener in self.listeners:
            listener()

    def _contents(self) -> object:
        try:
            return [(file, file.read_bytes()) for file in policy_files(self._config.policies)]
        except (OSError, ConfigError) as error:
            return str(error)
