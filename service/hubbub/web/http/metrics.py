"""Prometheus metrics. Workers expose none: their workload is read from the database, so each replica reports the
totals.
"""

from collections.abc import Iterator

from prometheus_client import REGISTRY, CollectorRegistry, Histogram, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from hubbub.db.database import Database
from hubbub.runs.workload import count_live_workers, count_unfinished_work

REQUEST_SECONDS = Histogram("hubbub_request_seconds", "Time until a response begins.", ("method", "route", "status"))


def render_metrics(database: Database) -> bytes:
    registry = CollectorRegistry()
    registry.register(_WorkloadCollector(database))
    return generate_latest(REGISTRY) + generate_latest(registry)


class _WorkloadCollector(Collector):
    def __init__(self, database: Database) -> None:
        self.database = database

    def collect(self) -> Iterator[GaugeMetricFamily]:
        with self.database.open_read_session() as session:
            counts_by_table, worker_count = count_unfinished_work(session), count_live_workers(session)
        for table_name, counts in counts_by_table.items():
            gauge = GaugeMetricFamily(f"hubbub_{table_name}", f"Unfinished {table_name}.", labels=["status"])
            for status, count in counts.items():
                gauge.add_metric([status], count)
            yield gauge
        yield GaugeMetricFamily("hubbub_workers", "Workers that hold a lease.", worker_count)
