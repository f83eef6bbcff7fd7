"""From a batch, its history and a model to scores and reasons, as pure functions."""
