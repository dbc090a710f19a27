"""The `nodeward` command. Heavy imports stay inside the commands, so that `status` is quick."""
