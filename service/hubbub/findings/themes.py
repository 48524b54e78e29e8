"""Clusters free text by word stems. A theme is a set of stems, so a text matches the same theme in every run."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib.resources import files
from math import log, sqrt

MAX_SAMPLE_TEXTS = 600
"""The maximum number of texts sampled to discover themes."""
MAX_CANDIDATE_SEEDS = 40
DOMAIN_WEIGHT = 0.5
"""The weight of a word from the server's tool names, such as "order". A text needs two to match a theme."""
_WORD_PATTERN = re.compile(r"(?=([\u3040-\u30ff\u4e00-\u9fff]{2}))|([^\W\d_\u3040-\u30ff\u4e00-\u9fff]{3,30})")

WordsByStem = dict[str, str]
"""A text's words, by their stems."""
SeedStems = tuple[str, ...]


@dataclass
class Theme:
    title: str
    keywords: dict[str, float]

    def score_stems(self, stems: WordsByStem) -> float:
        return sum(map(self.keywords.__getitem__, self.keywords.keys() & stems.keys()))


def extract_stems(text: str) -> WordsByStem:
    """Return the words of `text` by stem, without stop words. Chinese and Japanese are split into character bigrams."""
    words = (pair or word for pair, word in _WORD_PATTERN.findall(unicodedata.normalize("NFKC", text).casefold()))
    return {stem: word for word in words if (stem := _stem_word(word)) not in _load_stop_word_stems()}


def find_nearest_theme(text: str, themes: Sequence[Theme]) -> int | None:
    """Return the index of the best-matching theme, or None. The lowest index wins a tie."""
    stems = extract_stems(text)
    scores = [theme.score_stems(stems) for theme in themes]
    return scores.index(max(scores)) if scores and max(scores) >= 1 else None


def build_theme(title: str, words: Iterable[str], domain_stems: set[str]) -> Theme:
    return Theme(title, {stem: _get_stem_weight(stem, domain_stems) for word in words for stem in extract_stems(word)})


def discover_themes(texts: Sequence[str], domain_stems: set[str]) -> list[Theme]:
    """Return themes that each match at least two `texts`. `domain_stems` are the stems of the server's tool names."""
    remaining = [extract_stems(text) for text in texts[:: len(texts) // MAX_SAMPLE_TEXTS + 1]]
    document_frequency = Counter(stem for stems in remaining for stem in stems)
    idf_weights = {
        stem: (1 + log(len(remaining) / count)) * _get_stem_weight(stem, domain_stems)
        for stem, count in document_frequency.items()
    }
    themes = []
    while best_cluster := _find_best_cluster(remaining, idf_weights, domain_stems):
        themes.append(theme := _build_cluster_theme(*best_cluster, document_frequency, domain_stems))
        remaining = [stems for stems in remaining if theme.score_stems(stems) < 1]
    return themes


def _find_best_cluster(
    texts: list[WordsByStem], idf_weights: dict[str, float], domain_stems: set[str]
) -> tuple[SeedStems, list[WordsByStem]] | None:
    """Return the most cohesive group of texts that share one non-domain stem or two domain stems."""
    groups: dict[SeedStems, list[WordsByStem]] = defaultdict(list)
    for stems in texts:
        shared_domain_stems = sorted(stem for stem in stems if stem in domain_stems)
        pairs = [
            (first, second) for index, first in enumerate(shared_domain_stems) for second in shared_domain_stems[:index]
        ]
        for seed in (*((stem,) for stem in stems if stem not in domain_stems), *pairs):
            groups[seed].append(stems)
    largest = sorted(
        (item for item in groups.items() if len(item[1]) > len(item[0])), key=lambda item: (-len(item[1]), item[0])
    )
    return max(largest[:MAX_CANDIDATE_SEEDS], key=lambda item: _compute_cohesion(item[1], idf_weights), default=None)


def _compute_cohesion(group: list[WordsByStem], idf_weights: dict[str, float]) -> float:
    """Return the mean pairwise cosine similarity of the texts, multiplied by their count."""
    total: dict[str, float] = defaultdict(float)
    for stems in group:
        norm = sqrt(sum(idf_weights[stem] ** 2 for stem in stems))
        for stem in stems:
            total[stem] += idf_weights[stem] / norm
    return (sum(value**2 for value in total.values()) - len(group)) / (len(group) - 1)


def _build_cluster_theme(
    seed: SeedStems, group: list[WordsByStem], document_frequency: Counter[str], domain_stems: set[str]
) -> Theme:
    """A stem that usually co-occurs with `seed` gets full weight. One that often does gets half."""
    group_frequency = Counter(stem for stems in group for stem in stems)
    shared = {stem: count for stem, count in group_frequency.most_common(20) if count > 1 and stem not in seed}
    strong_stems = [
        stem for stem, count in shared.items() if count * 3 >= len(group) + document_frequency[stem] - count
    ]
    weak_stems = [
        stem for stem, count in shared.items() if count >= max(len(group) / 5, document_frequency[stem] * 0.6)
    ]
    keywords = {
        **dict.fromkeys(weak_stems, 0.5),
        **{stem: _get_stem_weight(stem, domain_stems) for stem in (*seed, *strong_stems)},
    }
    title_stems = sorted(keywords, key=lambda stem: (-keywords[stem], -document_frequency[stem], stem))[:3]
    spellings = (Counter(stems[stem] for stems in group if stem in stems) for stem in title_stems)
    return Theme(", ".join(spelling.most_common(1)[0][0] for spelling in spellings), keywords)


def _get_stem_weight(stem: str, domain_stems: set[str]) -> float:
    return DOMAIN_WEIGHT if stem in domain_stems else 1


@lru_cache(maxsize=20_000)
def _stem_word(word: str) -> str:
    # The package imports the stemmers of all languages, and a check needs none.
    import snowballstemmer  # type: ignore[import-untyped]

    # A stemmer is stateful, so threads cannot share one.
    return str(snowballstemmer.stemmer("english").stemWord(word))


@cache
def _load_stop_word_stems() -> frozenset[str]:
    return frozenset(map(_stem_word, files("hubbub.findings").joinpath("stop_words.txt").read_text("utf-8").split()))
