"""Consume a Kafka topic, moving its offsets only when told that the messages are safe."""

from collections.abc import Mapping
from typing import Any

from orderwatch.errors import SourceError

BATCH_MESSAGES = 1000

# Kafka's defaults commit on a timer, and start a new group at the end of the topic. Both lose orders.
_SAFE = {"enable.auto.commit": False, "enable.auto.offset.store": True, "auto.offset.reset": "earliest"}
# A member has come or gone. Whoever gets the partition reads those messages again, which changes nothing.
_REBALANCING = (
    "REBALANCE_IN_PROGRESS", "ILLEGAL_GENERATION", "UNKNOWN_MEMBER_ID", "_ASSIGNMENT_LOST", "_NO_OFFSET",
)  # fmt: skip


class Topic:
    """One member of a consumer group. After any failure, close it: a new one starts from the last commit."""

    def __init__(self, servers: str, topic: str, group: str, options: Mapping[str, Any]) -> None:
        try:
            from confluent_kafka import Consumer, KafkaException
        except ImportError as error:
            raise SourceError("needs a Kafka client. Install Orderwatch with the extra `kafka`.") from error
        self._failure, self._name = KafkaException, topic
        settings = {"log_level": 2, **options, "bootstrap.servers": servers, "group.id": group, **_SAFE}
        try:
            self._consumer = Consumer(settings)
            self._consumer.subscribe([topic])
        except KafkaException as error:
            raise SourceError(error.args[0].str()) from error

    def messages(self, seconds: float) -> list[bytes]:
        """Return the next messages. Those with no value, which mark deletions, are empty."""
        try:
            messages = self._consumer.consume(BATCH_MESSAGES, seconds)
            if not messages:  # Silence may mean no orders, or no broker.
                self._consumer.list_topics(self._name, timeout=10)
        except self._failure as error:
            raise SourceError(error.args[0].str()) from error
        for problem in filter(None, (message.error() for message in messages)):
            raise SourceError(problem.str())
        return [message.value() or b"" for message in messages]

    def commit(self) -> None:
        """Move every partition's offset past the messages returned so far."""
        try:
            self._consumer.commit(asynchronous=False)
        except self._failure as error:
            if error.args[0].name() not in _REBALANCING:
                raise SourceError(error.args[0].str()) from error

    def close(self) -> None:
        """Leave the group, without committing."""
        self._consumer.close()
