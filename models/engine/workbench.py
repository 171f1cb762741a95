"""A network on its device, with the feeds that bring it data."""

from dataclasses import replace
from functools import cached_property

from models.card import ModelCard
from models.contract import JobRequest, Reporter
from models.data.dataset import Dataset
from models.data.manifest import Sample
from models.engine.batches import Feed
from models.engine.device import Device
from models.engine.features import FeatureCache
from models.engine.meter import Meter
from models.engine.plan import Item
from models.engine.scoring import Predictor, Scored, score, torch_run
from models.engine.stopwatch import Stopwatch
from models.engine.team import Team
from models.pipeline import Network, load_pipeline


class Workbench:
    def __init__(
        self,
        request: JobRequest,
        reporter: Reporter,
        team: Team,
        dataset: Dataset,
        card: ModelCard,
        network: Network,
        stopwatch: Stopwatch | None = None,
        precision: str = "fp32",
    ) -> None:
        self.stopwatch = stopwatch or Stopwatch("setup")
        self.request = request
        self.reporter = reporter
        self.team = team
        self.dataset = dataset
        self.card = card
        self.network = network
        self.pipeline = load_pipeline(card.pipeline)
        self.examples = self.pipeline.examples(card, dataset)
        self.device = Device(request.devices[team.rank], request.threads // team.size, precision)
        self.device.adopt(network)
        self.batch_size = max(1, card.spec.data.batch_size >> request.memory_kills)
        """The most samples held at once."""
        self.feature_counts = {"computed": 0, "reused": 0}
        self._plain = Feed(self.examples, self.device, self.device.loader_workers(card.spec.data.workers))

    @cached_property
    def cache(self) -> FeatureCache:
        return FeatureCache(self.request.cache, self.network, self._plain, self.device, self.request.memory_kills)

    def feed(self, cached: bool) -> Feed:
        return replace(self._plain, features=self.cache.read) if cached else self._plain

    def cache_features(self, items: list[Item], span: tuple[float, float] | None) -> None:
        """Without a `span` of the job's progress, it goes unannounced."""
        computed, reused = self.cache.fill(items, self.team, Meter(self.reporter, "features", span))
        self.feature_counts = {"computed": computed, "reused": reused}
        if span:
            self.reporter.event("features", f"Backbone features: {computed} computed, {reused} reused from the cache.")

    def items(self, samples: list[Sample]) -> list[Item]:
        return [(sample, view) for sample in samples for view in self.examples.views(sample)]

    def predictor(self, cached: bool) -> Predictor:
        feed = self.feed(cached)
        return Predictor(feed, torch_run(self.network, feed), self.batch_size)

    def score(self, samples: list[Sample], cached: bool, span: tuple[float, float] | None) -> Scored:
        evaluator = self.pipeline.evaluator(self.card, self.dataset)
        return score(self.predictor(cached), evaluator, samples, self.team, Meter(self.reporter, "scoring", span))
