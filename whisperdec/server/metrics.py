"""What Prometheus reads. No label holds anything that a client chose."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from whisperdec.decoding.loop import Loop

_BUCKETS = (0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 1800)


class Metrics:
    def __init__(self, loop: Loop) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.requests = Counter(
            "whisperdec_requests", "Requests answered.", ["route", "status"], registry=registry
        )
        self.seconds = Histogram(
            "whisperdec_request_seconds",
            "Time from a request's first byte to its reply's last.",
            ["route"],
            registry=registry,
            buckets=_BUCKETS,
        )
        self.audio = Counter("whisperdec_audio_seconds", "Audio transcribed.", registry=registry)
        self.queue = Gauge(
            "whisperdec_queue", "Uploads and realtime sessions under way.", registry=registry
        )
        for name, meaning, read in [
            ("slots", "Windows that can be decoded together.", lambda: loop.slots),
            ("slots_in_use", "Windows being decoded.", lambda: min(loop.load, loop.slots)),
            ("windows_waiting", "Windows without a slot.", lambda: max(loop.load - loop.slots, 0)),
        ]:
            Gauge(f"whisperdec_{name}", meaning, registry=registry).set_function(read)
