"""The graph distance as a reward, for a training loop that is not fewcap's."""

from collections.abc import Sequence

import torch
from torch import Tensor

from fewcap.data.checks.limits import MAX_CAPTION_CHARACTERS, check_limit
from fewcap.graphs.matcher import GRAPHS_AT_ONCE, GraphMatcher
from fewcap.graphs.nodes import EmbedTexts, NodeGraph
from fewcap.runtime.batching import chunks
from fewcap.runtime.errors import FewcapError


class GraphReward:
    """What `Model.reward` returns. It holds some images' graphs, so a call reads no image."""

    def __init__(self, matcher: GraphMatcher, graphs: Sequence[NodeGraph], embed: EmbedTexts) -> None:
        self._matcher, self._graphs, self._embed = matcher, graphs, embed

    def __len__(self) -> int:
        return len(self._graphs)

    def __call__(self, captions: Sequence[str], images: Sequence[int] | Tensor | None = None) -> Tensor:
        """Minus the distance that `Model.match` gives, from -4 to 0, for each caption.

        `images` has the number of each caption's image. By default there is one caption for each image, in order.
        """
        rows = range(len(self)) if images is None else [int(row) for row in images]
        if isinstance(captions, str) or len(captions) != len(rows) or not all(isinstance(c, str) for c in captions):
            raise FewcapError("a reward needs a flat list of captions, and the number of each one's image")
        if outside := [row for row in rows if not 0 <= row < len(self)]:
            raise FewcapError(f"there is no image {outside[0]}; this reward has {len(self)}")
        check_limit(max(map(len, captions), default=0), MAX_CAPTION_CHARACTERS, "characters", "a caption")
        parts = [
            self._matcher.distances_from(
                [self._graphs[rows[n]] for n in some], [captions[n] for n in some], self._embed
            )
            for some in chunks(range(len(rows)), 4 * GRAPHS_AT_ONCE)
        ]
        return -torch.cat([torch.empty(0), *parts])
