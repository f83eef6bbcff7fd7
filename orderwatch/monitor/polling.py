"""Fetch orders from other systems: WooCommerce's API, a SQL database, or Kafka."""

import os
from typing import Any

from orderwatch.db import sources
from orderwatch.errors import InputError, SourceError
from orderwatch.monitor.config import KafkaSource, SqlSource, WooCommerceSource
from orderwatch.monitor.context import Context
from orderwatch.monitor.feeds import take_records
from orderwatch.monitor.intake import Intake, holding
from orderwatch.monitor.recipe import feed_options
from orderwatch.orders import Rejected
from orderwatch.sources.columns import Layout
from orderwatch.sources.formats import record_tables
from orderwatch.sources.kafka import Topic
from orderwatch.sources.reader import read_tables
from orderwatch.sources.records import parse_json, records_in
from orderwatch.sources.sql import Query, changed_rows
from orderwatch.times import HOUR
lazy from orderwatch.sources.woocommerce import changed_orders

_KAFKA_WAIT_SECONDS = 0.5


class Poller:
    """Each `poll` fetches all that is new from one source."""

    def __init__(self, context: Context, source: WooCommerceSource | SqlSource | KafkaSource) -> None:
        self._context, self.source = context, source
        self._topic: Topic | None = None

    def poll(self) -> None:
        """Fetch until the source has no more, or the service stops."""
        source = self.source
        if isinstance(source, KafkaSource):
            self._consume(source)
            return
        with self._context.turn(f"reading {source.name}") as ours:
            if ours:
                self._poll_from_position(source)

    def _poll_from_position(self, source: WooCommerceSource | SqlSource) -> None:
        with self._context.database.read() as connection:
            record = sources.find_source(connection, source.name)
        cursor = (record and record.position) or {}
        with holding(self._context, [source.name], source.type):
            if isinstance(source, SqlSource):
                self._query(source, cursor)
            else:
                self._fetch(source, cursor)

    def close(self) -> None:
        """Let go of any connection."""
        topic, self._topic = self._topic, None
        if topic:
            topic.close()

    def _intake(self) -> Intake:
        return Intake(self._context, self.source.name, self.source.type, self.source.store)

    def _secret(self, suffix: str) -> str | None:
        return os.environ.get(f"{self.source.secrets}_{suffix}") or None

    def _fetch(self, source: WooCommerceSource, cursor: dict[str, Any]) -> None:
        key, secret = self._secret("CONSUMER_KEY"), self._secret("CONSUMER_SECRET")
        if not key or not secret:
            raise SourceError(f"set {source.secrets}_CONSUMER_KEY and {source.secrets}_CONSUMER_SECRET.")
        for orders, position in changed_orders(source.url, key, secret, cursor):
            take_records(
                self._context,
                self._intake(),
                orders,
                "woocommerce",
                store=source.store,
                columns=source.columns,
                position=position,
            )
            if self._context.stopping.is_set():
                return

    def _query(self, source: SqlSource, cursor: dict[str, Any]) -> None:
        context, intake = self._context, self._intake()
        asked = [source.table, source.query, source.changed, source.columns]
        if cursor.get("asked") != asked or context.clock() - cursor["whole_at"] >= source.reread_hours * HOUR:
            cursor = {"asked": asked, "whole_at": context.clock()}
        options = feed_options(context.config, context.card_key(), source.store, source.columns)
        query = Query(
            source.url, self._secret("PASSWORD"), source.table, source.query, source.changed, source.columns
        )
        layout = Layout(formats=cursor.get("formats", {}))
        with changed_rows(query, cursor) as (rows, following):
            for reading in read_tables(
                (t for t in record_tables(rows) if len(t.cells) or t.rejected), options, layout
            ):
                if "order_id" not in layout.mapping:
                    raise SourceError(
                        'no column looks like the order\'s id. Name it: columns = { order_id = "..." }'
                    )
                intake.take(reading)
                if context.stopping.is_set():
                    return
        intake.note(position=cursor | following | {"formats": layout.formats})

    def _consume(self, source: KafkaSource) -> None:
        password = {"sasl.password": secret} if (secret := self._secret("PASSWORD")) else {}
        topic = self._topic = self._topic or Topic(
            source.servers, source.topic, source.group, source.options | password
        )
        try:
            while not self._context.stopping.is_set() and (messages := topic.messages(_KAFKA_WAIT_SECONDS)):
                self._take_messages(source, [message for message in messages if message])
                topic.commit()
        except BaseException:
            self.close()  # What was fetched and not stored must be fetched again.
            raise

    def _take_messages(self, source: KafkaSource, messages: list[bytes]) -> None:
        try:
            records = [record for message in messages for record in records_in(parse_json(message))]
            take_records(
                self._context,
                self._intake(),
                records,
                source.format,
                store=source.store,
                columns=source.columns,
            )
        except InputError as error:
            if len(messages) == 1:
                self._intake().note(
                    [Rejected(1, f"it {error}", messages[0].decode(errors="backslashreplace"))]
                )
                return
            # Halving finds the bad message, which must not hold up the others.
            self._take_messages(source, messages[: len(messages) // 2])
            self._take_messages(source, messages[len(messages) // 2 :])
