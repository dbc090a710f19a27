"""The records that a workflow would hold after a machine's decisions."""

from nodeward.policies.records import Recorder


class Recording:
    def __init__(self, schema):
        self._recorder, self.records = Recorder(schema, {}), {}

    def save(self, state, nodes=()):
        for key, text in self._recorder.changes(state, nodes).items():
            if text is None:
                del self.records[key]
            else:
                self.records[key] = text
