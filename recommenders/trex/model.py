"""The T-REX network and its loss."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, linear, pad

from recommenders.blocks import Block, Layout, small_table
from recommenders.ensembles import SideBySide
from recommenders.trex.config import TRexConfig
from recommenders.trex.habits import Habits, feature_counts
from recommenders.trex.inputs import SPECIAL_TOKENS, Past, Reader, Tokens
from recommenders.trex.shortlist import columns_of
from recommenders.trex.splitting import NO_TARGET, Sample

# With a large catalog, only as many of a batch's rows are teacher-forced as this allows.
MOST_SEQUENCE_LOGITS = 1_000_000


class Transformer(nn.Module):
    def __init__(self, config: TRexConfig) -> None:
        super().__init__()
        shape = (config.width, config.heads, config.feed_forward, config.dropout)
        self.encoder = nn.ModuleList(Block(*shape) for _ in range(config.encoder_layers))
        self.encoder_norm = nn.LayerNorm(config.width)
        self.decoder = nn.ModuleList(
            Block(*shape, cross=True) for _ in range(config.decoder_layers)
        )
        self.decoder_norm = nn.LayerNorm(config.width)

    def forward(self, memory: Tensor, read: Layout, states: Tensor, written: Layout) -> Tensor:
        for block in self.encoder:
            memory = block(memory, read)
        memory = self.encoder_norm(memory)
        for block in self.decoder:
            states = block(states, written, causal=True, memory=(memory, read))
        return written.padded(self.decoder_norm(states))


class RepeatHead(nn.Module):
    """Adds to the logit of each item that a customer has bought, from their habit of buying it.

    Habit and decoder state meet only in a dot product, so the work per item is not repeated for
    each step.
    """

    def __init__(self, n_items: int, config: TRexConfig) -> None:
        super().__init__()
        width = config.repeat_width
        customer_features, pair_features = feature_counts(config.half_lives)
        self.customer = nn.Linear(customer_features, config.width)
        self.tastes = nn.EmbeddingBag(n_items, config.width, mode="sum", include_last_offset=True)
        nn.init.normal_(self.tastes.weight, std=0.3)
        self.pair = nn.Linear(pair_features, width, bias=False)
        self.items = small_table(n_items, width)
        self.context = nn.Linear(config.width, width)
        self.mix = nn.Sequential(
            nn.ReLU(inplace=True), nn.Linear(width, width), nn.ReLU(inplace=True)
        )
        self.state = nn.Linear(config.width, width)

    def profile(self, habits: Habits) -> Tensor:
        """Rows x width: the whole history in brief, however short the encoder's window."""
        tastes = self.tastes(habits.items, habits.layout.bounds.long(), habits.shares)
        profile: Tensor = self.customer(habits.customers) + tastes
        return profile

    def forward(self, habits: Habits, states: Tensor) -> Tensor:
        """Rows x most pairs x width, and zero where a row has fewer."""
        context = self.context(states[:, 0]).index_select(0, habits.rows)
        return habits.layout.padded(
            self.mix(self.pair(habits.pairs) + self.items(habits.items) + context)
        )


class TRexModel(nn.Module):
    def __init__(self, reader: Reader) -> None:
        super().__init__()
        self.config = config = reader.config
        self.n_items = n_items = reader.n_items
        self.items = small_table(n_items + SPECIAL_TOKENS, config.width)
        self.positions = reader.positions.table()
        self.dropout = nn.Dropout(config.dropout)
        self.transformer: nn.Module = Transformer(config)
        answers = n_items + (config.splitting == "session")
        self.item_head = nn.Linear(config.width, answers)
        # Weight decay pulls the model towards this, not towards all items alike.
        self.prior: Tensor
        self.register_buffer("prior", torch.zeros(answers))
        if config.repeat_width:
            self.repeat_head = RepeatHead(n_items, config)
        if trend_count := reader.trends.table.shape[1]:
            self.trend_weights = nn.Linear(config.width, trend_count)

    def forward(self, sample: Sample) -> Tensor:
        """The loss. The first step answers for the whole basket, as well as for one purchase."""
        config, past = self.config, sample.past
        states, pairs = self._decode(past, sample.prompt)
        taught = len(states)
        loss = states.new_zeros((), dtype=torch.float32)
        if config.set_loss_weight:
            log_shares = self._logits(past, pairs, states[:, :1])[:, 0].log_softmax(dim=-1)
            surprise = -log_shares[
                sample.basket_rows, columns_of(sample.basket_items, past.shortlist)
            ]
            loss = config.set_loss_weight * (surprise * sample.basket_shares).sum() / len(states)
            taught = max(1, MOST_SEQUENCE_LOGITS // (config.target_tokens * log_shares.shape[1]))
        logits = self._logits(past, pairs, states[:taught]).flatten(0, 1)
        targets = columns_of(sample.targets[:taught].flatten(), past.shortlist)
        in_order = cross_entropy(logits, targets, ignore_index=NO_TARGET)
        return loss + config.sequence_loss_weight * in_order

    def next_item(self, past: Past, prompt: Tokens, steps: Tensor) -> Tensor:
        """Log-probabilities (rows x items) at each row's own step of the prompt."""
        states, pairs = self._decode(past, prompt)
        asked = states.take_along_dim(steps[:, None, None], dim=1)
        return self._logits(past, pairs, asked)[:, 0, : self.n_items].log_softmax(dim=-1)

    def _decode(self, past: Past, prompt: Tokens) -> tuple[Tensor, Tensor | None]:
        """The decoder's states (rows x steps x width), and the repeat head's view of each pair."""
        fed = self._embed(prompt)
        if past.habits is not None:
            profile = self.dropout(self.repeat_head.profile(past.habits))
            fed = (prompt.layout.padded(fed) + profile[:, None]).flatten(0, 1)
        states = self.transformer(self._embed(past.tokens), past.tokens.layout, fed, prompt.layout)
        return states, None if past.habits is None else self.repeat_head(past.habits, states)

    def _logits(self, past: Past, pairs: Tensor | None, states: Tensor) -> Tensor:
        """Rows x steps x items, for as many of the batch's first rows as `states` holds."""
        rows = len(states)
        weight, bias = self.item_head.weight, self.item_head.bias + self.prior
        if past.shortlist is not None:
            ends = (0, len(bias) - self.n_items)  # any end-of-basket token stays last
            scored = pad(past.shortlist.items, ends, value=self.n_items)
            weight = weight.index_select(0, scored)
            bias = bias.index_select(0, scored) + pad(past.shortlist.log_weights, ends)
        logits = linear(states, weight, bias).float()
        if past.trends is not None:
            trends = self.trend_weights(states) @ past.trends[:rows]
            logits = logits + pad(trends, (0, logits.shape[-1] - trends.shape[-1]))
        if past.habits is not None and pairs is not None:
            repeats = (self.repeat_head.state(states) @ pairs[:rows].transpose(1, 2)).float()
            items = past.habits.layout.padded(columns_of(past.habits.items, past.shortlist))[
                :rows, None
            ]
            logits = logits.scatter_add(2, items.expand_as(repeats), repeats)
        return logits

    def _embed(self, tokens: Tokens) -> Tensor:
        embedded: Tensor = self.dropout(self.items(tokens.items) + self.positions(tokens.positions))
        return embedded


class Ensemble(SideBySide[TRexModel]):
    """On a small log, several small networks do better than one large one."""

    def __init__(self, reader: Reader) -> None:
        super().__init__(TRexModel(reader) for _ in range(reader.config.members))

    def next_item(self, past: Past, prompt: Tokens, steps: Tensor) -> Tensor:
        each = torch.stack([member.next_item(past, prompt, steps) for member in self.members])
        return each.logsumexp(dim=0) - math.log(len(each))
