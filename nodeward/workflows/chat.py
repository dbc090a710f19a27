"""Keeps the chat up to date, apart from the coordinator's other work: it delays only itself."""

from datetime import timedelta
from typing import NoReturn

from temporalio import workflow

from nodeward.activities.chat import ChatActivities
from nodeward.policies.coordinator.state import State
from nodeward.policies.notifications import topics, updates
from nodeward.workflows.shared import HEARTBEAT_TIMEOUT, KEEP_TRYING, wait_until


class ChatNotifier:
    def __init__(self, state: State) -> None:
        self._state = state
        # Cards are made from the state, which has moved on from the threads between two rounds.
        self._is_current = self._has_news = False

    def state_changed(self) -> None:
        self._is_current = False

    def round_ended(self) -> None:
        if self._state.setup.has_chat:
            topics.follow(self._state, workflow.time())
            self._has_news = self._is_current = True
        else:
            self._state.channel.error = ""

    async def run(self) -> NoReturn:
        state = self._state
        while True:
            await workflow.wait_condition(lambda: self._is_current)
            self._has_news = False
            errand, look_at = updates.next_update(state, workflow.time())
            if errand is None:
                await wait_until(lambda: self._has_news, look_at, "The next chat message")
                continue
            updates.begin(state, errand)
            told = await workflow.execute_activity_method(
                ChatActivities.tell,
                errand,
                start_to_close_timeout=timedelta(minutes=5),
                heartbeat_timeout=HEARTBEAT_TIMEOUT,
                retry_policy=KEEP_TRYING,
                summary=f"Tell the chat of {errand.thread.subject or errand.thread.kind}",
            )
            if pause := updates.finish(state, errand, told):
                workflow.logger.warning("The chat is behind: %s", told.error)
                await workflow.sleep(pause, summary="Try the chat again")
