"""What the training loop asks of a method."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

from torch import Tensor

from fewcap import processes
from fewcap.batching import by_chunks
from fewcap.captioners.base import Captioner, CaptionerConfig
from fewcap.captioners.images import Images
from fewcap.captioners.pairs import Pairs
from fewcap.captioners.word_table import WordTable
from fewcap.captioners.writer import CHUNK, Writer
from fewcap.config import require
from fewcap.graphs.matcher import GraphMatcher
from fewcap.methods.losses import Targets, Term, self_critical
from fewcap.methods.schedule import Schedule
from fewcap.progress import progress
from fewcap.text.vocabulary import Caption
from fewcap.vision.cache import Features


@dataclass(frozen=True, kw_only=True)
class WgmConfig:
    estimator: Literal["best-of-n", "reinforce"] = "best-of-n"
    inter: float = 1.0  # the paper's λ1
    intra: float = 0.25  # the paper's λ2
    proposals: Literal["samples", "beams"] = "samples"  # where best-of-n's candidates come from
    samples: int = 12  # candidates for each image, shared among its views
    shortlist: int = 0  # of those, how many best-of-n parses, having ranked them by a rough W; 0 for all
    settle: bool = False  # whether the images settle each other's precedents first, where captions are formulas
    guidance: float = 1.0  # how strongly the image's graph steers best-of-n's samples
    top_k: int = 4  # best-of-n samples from this many likeliest words; 0 for all
    temperature: float = 0.7  # of best-of-n's samples
    likelihood: float = 0.4  # best-of-n's weight on a candidate's mean negative log-probability
    shuffle_graphs: bool = False  # a control: each image is given another's graph
    inter_by: Literal["graphs", "backbone"] = "graphs"  # a control: the backbone's own image-text similarity
    intra_by: Literal["graphs", "sentences"] = "graphs"  # the paper's SSL ablation

    def __post_init__(self) -> None:
        require(self, "0 or more", lambda value: value >= 0, "inter", "intra", "guidance", "top_k", "likelihood")
        require(self, "0 or more", lambda value: value >= 0, "shortlist")
        require(self, "above 0", lambda value: value > 0, "temperature")
        require(self, "at least 2", lambda value: value >= 2, "samples")


@dataclass(frozen=True, kw_only=True)
class Context:
    """All that a method may use."""

    described: Pairs  # none, for a method that is not `paired`
    undescribed: Images
    corpus: Sequence[str]
    writer: Writer
    examples: Sequence[Sequence[Caption]]  # the captions of the image parser's examples
    words: Callable[[], WordTable]
    embed_texts: Callable[[Sequence[str]], Tensor]  # by the backbone
    model: CaptionerConfig
    schedule: Schedule
    wgm: WgmConfig
    seed: int


class Method:
    """Supervised training, where undescribed images add nothing; and the base of the methods where they do.

    A batch holds lessons, which are the described pairs unless a method has others, and undescribed images. A method
    keeps nothing from one round to the next but what `pretrain` made, so a run can resume at any round.
    """

    uses_undescribed: ClassVar[bool] = False
    uses_corpus: ClassVar[bool] = False
    paired: ClassVar[bool] = True  # whether it may see which caption goes with which image
    reads_labels: ClassVar[bool] = False
    follows_student: ClassVar[bool] = False  # whether its teacher is the student's moving average, and not fixed
    architecture: ClassVar[type[Captioner] | None] = None  # its own, where it takes no other captioner

    def __init__(self, context: Context) -> None:
        self.context = context
        self.stage, self.round = context.schedule.stages[0], 0  # which the loop keeps up to date
        self.targets: dict[int, Caption] = {}  # of the round's undescribed images

    @property
    def lessons(self) -> int:
        return len(self.context.described)

    def pretrain(self, captioner: Captioner) -> None:
        """Fit what is needed before the first round. It is done again, alike, when a run resumes."""

    def lesson_losses(self, captioner: Captioner, batch: Sequence[int]) -> dict[str, Term]:
        """The named terms for some lessons, in the present stage."""
        pairs = self.context.described
        inputs, captions = pairs.select(captioner, batch)
        if not self.stage.rewarded:
            return {"caption": Targets(inputs, captions)}
        images, samples = [pairs.owners[pair] for pair in batch], self.context.schedule.rl_samples
        return {"caption": self_critical(captioner, inputs, images, pairs.reward, samples, pairs.max_length)}

    @staticmethod
    def refine(matcher: GraphMatcher, examples: Tensor, undescribed: Features) -> GraphMatcher:
        """Train the image parser further, before any round. `examples` are its examples' summaries."""
        return matcher

    def begin_round(self, teacher: Captioner, images: Sequence[int], graph_weight: float = 1.0) -> None:
        """Prepare for a round over these undescribed images, trusting graphs as the held-out captions advise."""

    def losses(self, captioner: Captioner, images: Sequence[int]) -> dict[str, Term]:
        """The named, weighted terms that a batch of the round's images adds to the caption loss."""
        return {}

    def diagnostics(self) -> dict[str, float]:
        """Figures about the round so far, for the run's history."""
        return {}

    def choose_targets(
        self, choose: Callable[[Sequence[int]], list[Caption]], images: Sequence[int], size: int = CHUNK
    ) -> None:
        """Make `targets` the captions that `choose` gives, for `size` images at a time."""
        with progress("Choosing captions to learn from", len(processes.share(images))) as advance:

            def work(some: Sequence[int]) -> list[Caption]:
                captions = choose(some)
                advance(len(some))
                return captions

            self.targets = dict(zip(images, processes.divide(by_chunks(work, size), images), strict=True))

    def teach_likeness(self, *captioners: Captioner) -> None:
        """Fit their learned likeness, if they have one, to the round's targets."""
        rooms = [captioner.learned_likeness for captioner in captioners if captioner.learned_likeness is not None]
        if rooms and self.targets and (learner := self.context.writer.learner):
            positions = self.context.undescribed.positions(list(self.targets))
            learned = processes.first_one(learner.learn(positions, list(self.targets.values())))
            for room in rooms:
                room.copy_(learned)

    def imitate(self, captioner: Captioner, images: Sequence[int], targets: dict[int, Caption]) -> Targets:
        """XE toward each image's target, from one of its views."""
        return Targets(self.context.undescribed.any_view(captioner, images), [targets[image] for image in images])
