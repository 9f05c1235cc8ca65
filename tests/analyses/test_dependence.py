import json

import numpy as np
import pytest
from scipy import special, stats
from scipy.cluster import hierarchy

import faqserve
from benchmarks.analysis_simulations import planted_clusters
from faqserve.analyses.dependence import geometry
from faqserve.analyses.dependence.posterior import Posterior, Prior
from faqserve.analyses.dependence.tree import grow_tree
from faqserve.analyses.dependence.validation import _predict
from faqserve.embedding import minilm
from faqserve.progress import silent

PLANTED = planted_clusters(np.random.default_rng(0))


def analyse(frame=PLANTED, **options):
    return faqserve.dependence(
        frame, **{"text": "text", "successes": "successes", "trials": "trials"} | options
    )


@pytest.fixture(scope="module")
def small():
    """Thirty prompts, with SciPy's own partition for each S."""
    rng = np.random.default_rng(1)
    vectors = rng.normal(size=(30, 4))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    partitions = hierarchy.cut_tree(hierarchy.linkage(vectors, "average", "cosine")).T[::-1]
    return (
        grow_tree(vectors),
        partitions,
        rng.binomial(4, special.expit(2 * vectors[:, 0])) * 1.0,
        np.full(30, 4.0),
    )


@pytest.mark.parametrize("rate", [None, 0.2])
def test_the_exact_posterior_matches_importance_sampling(small, rate):
    tree, partitions, x, m = small
    rng = np.random.default_rng(2)
    counts = rng.binomial(30, rate or rng.random(200_000), 200_000)
    counts = counts[counts > 0]
    scores, weights = np.empty(len(counts)), np.empty(len(counts))
    for count in np.unique(counts):
        alpha, beta = (1 + np.bincount(partitions[count - 1], each) for each in (x, m - x))
        drawn = counts == count
        weights[drawn] = np.exp(special.betaln(alpha, beta).sum())
        scores[drawn] = rng.beta(alpha, beta, (drawn.sum(), count)).mean(axis=1)
    weights /= weights.sum()

    posterior = Posterior(tree, x, m, Prior(rate))
    assert posterior.probabilities == pytest.approx(np.bincount(counts, weights, 31)[1:], abs=0.01)
    assert posterior.mean_score == pytest.approx(weights @ scores, abs=0.002)
    sampled = np.quantile(scores, [0.025, 0.975], weights=weights, method="inverted_cdf")
    assert np.quantile(posterior.draw_scores(rng), [0.025, 0.975]) == pytest.approx(sampled, abs=0.005)


def test_predictions_and_similarities_equal_sums_over_every_partition(small):
    tree, partitions, x, m = small
    held = np.arange(30) % 3 == 0
    posterior = Posterior(tree, x * ~held, m * ~held, Prior())
    chances, together = np.zeros(30), np.zeros(29)
    for probability, codes in zip(posterior.probabilities, partitions, strict=True):
        alpha, beta = (1 + np.bincount(codes, each * ~held)[codes] for each in (x, m - x))
        chances += probability * stats.betabinom.pmf(x, 4, alpha, beta)
        together += probability * (np.diff(codes[tree.order]) == 0)
    assert _predict(posterior, x * held, m * held)[1][held] == pytest.approx(np.log(chances[held]), abs=1e-6)
    assert tree.neighbour_similarity(posterior.probabilities) == pytest.approx(together)


@pytest.mark.parametrize("linkage", ["average", "ward"])
def test_planted_clusters_are_found_and_beat_the_baselines(linkage):
    result = analyse(labels="cluster", linkage=linkage)
    assert result.cluster_count.low <= 12 <= result.cluster_count.high <= 16
    assert result.score.low < PLANTED.groupby("cluster").rate.first().mean() < result.score.high
    assert result.hopkins > 0.75
    for scheme in ("prompts", "runs"):
        rows = {row.model: row for row in result.held_out if row.held_out == scheme}
        for baseline in ("naive mean", "one cluster", "every prompt alone"):
            assert rows["clusters"].mae < rows[baseline].mae
            assert rows["clusters"].elpd > rows[baseline].elpd + 20
        assert rows["clusters"].elpd == pytest.approx(rows["known labels"].elpd, abs=10)
    planted = PLANTED.cluster.to_numpy()[result.lines - 1]
    assert result.similarity()[planted[:, None] == planted].mean() > 0.9
    assert result.similarity(50)[0, -1] < 0.01


def test_without_dependence_it_says_so():
    result = analyse(PLANTED.assign(successes=np.random.default_rng(3).binomial(10, 0.7, len(PLANTED))))
    assert result.cluster_count.estimate <= 2
    assert "no better than one common rate" in result.notes[0]


def test_the_order_of_rows_and_their_pooling_change_nothing():
    runs = PLANTED.rename_axis("id").reset_index().loc[lambda frame: frame.index.repeat(10)]
    runs["successes"] = np.tile(range(10), len(PLANTED)) < runs.successes
    pooled = analyse(runs.sample(frac=1, random_state=0), trials=None, item="id")
    assert (pooled.score, pooled.held_out) == (analyse().score, analyse().held_out)


def test_the_users_vectors_replace_the_text():
    vectors = np.eye(12)[PLANTED.cluster] + np.random.default_rng(4).normal(0, 0.01, (len(PLANTED), 12))
    frame = PLANTED.assign(
        text=[f"t{row}" for row in PLANTED.index], vector=[json.dumps(v) for v in vectors.tolist()]
    )
    assert abs(analyse(frame, vectors="vector").cluster_count.estimate - 12) <= 1


def test_hopkins_is_a_half_for_evenly_spread_points():
    rng = np.random.default_rng(5)
    assert geometry.hopkins(rng.random((3_000, 3)), rng) == pytest.approx(0.5, abs=0.03)


@pytest.mark.slow
def test_minilm_puts_paraphrases_together():
    pytest.importorskip("fastembed")
    car, bread, automobile = minilm(["Fixing my car", "A recipe for bread", "Automobile repair"], silent)
    assert car @ automobile > car @ bread + 0.3
    assert car @ car == pytest.approx(1, abs=1e-4)
