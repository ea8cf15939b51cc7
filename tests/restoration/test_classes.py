import numpy as np
import pytest
from kde_diffusion import kde1d
from scipy import ndimage
from sklearn.cluster import AffinityPropagation, KMeans

from petjoint.kernels.affinity import find_exemplars
from petjoint.restoration import classes
from petjoint.restoration.anscombe import Anscombe
from petjoint.restoration.density import diffusion_density
from petjoint.restoration.noise import Noise

SHAPE, NOISE_SD = (40, 40, 24), 0.15


def mixture(seed):
    rng = np.random.default_rng(seed)
    return np.concatenate(
        [rng.normal(rng.uniform(0, 10), rng.uniform(0.2, 1.5), rng.integers(300, 9000)) for _ in range(3)]
    )


def density_of(seed):
    return diffusion_density(np.histogram(mixture(seed), classes.BINS)[0])


def medoids(similarity, exemplars):
    """scikit-learn reports each cluster's most central member in place of its exemplar."""
    nearest = similarity[:, exemplars].argmax(axis=1)
    nearest[exemplars] = np.arange(exemplars.size)
    clusters = [np.flatnonzero(nearest == cluster) for cluster in range(exemplars.size)]
    return sorted(own[similarity[np.ix_(own, own)].sum(axis=0).argmax()] for own in clusters)


def reference_centres(similarity):
    model = AffinityPropagation(
        damping=classes.DAMPING, affinity="precomputed", preference=np.diag(similarity), random_state=0
    )
    return model.fit(similarity).cluster_centers_indices_.tolist()


@pytest.mark.parametrize("seed", range(5))
def test_affinity_propagation_equals_scikit_learn(seed):
    density = density_of(seed)
    similarity = classes.geodesic_similarity(density)
    assert medoids(similarity, classes.affinity_propagation(density)) == reference_centres(similarity)


def test_affinity_propagation_takes_a_similarity_that_is_not_symmetric():
    similarity = -np.random.default_rng(0).random((40, 40))
    np.fill_diagonal(similarity, -1.5)
    exemplars = np.flatnonzero(find_exemplars(similarity, classes.DAMPING, 200, 15))
    assert medoids(similarity, exemplars) == reference_centres(similarity)


@pytest.mark.parametrize("seed", range(3))
def test_density_equals_kde_diffusion(seed):
    values = mixture(seed)
    counts, edges = np.histogram(values, 256)
    expected = kde1d(values, 256, (edges[0], edges[-1]))[0]
    np.testing.assert_allclose(diffusion_density(counts), expected / expected.sum(), atol=1e-9)


@pytest.mark.parametrize("counts", [np.ones(255), 1000 * np.eye(255)[7], np.eye(255)[[0, 254]].sum(axis=0)])
@pytest.mark.parametrize("segmenter", classes.SEGMENTERS)
def test_flat_and_spiked_histograms_still_have_a_density_and_centres(counts, segmenter):
    density = diffusion_density(counts)
    centres = classes.SEGMENTERS[segmenter](density)

    assert density.min() >= 0 and density.sum() == pytest.approx(1, abs=0.01)
    assert centres.size > 0 and (np.diff(centres) > 0).all()


@pytest.mark.parametrize("seed", range(3))
def test_k_means_ends_where_scikit_learn_would_stay(seed):
    density = density_of(seed)
    centres = classes.k_means(density)
    model = KMeans(centres.size, init=centres[:, None], n_init=1, tol=0)
    model.fit(np.arange(density.size)[:, None], sample_weight=density + 1e-12)

    assert centres.size > 3
    np.testing.assert_allclose(centres, model.cluster_centers_.ravel(), atol=1e-6)


def classify_denoised(truth, segmenter):
    """The classes of a scan after a denoiser has removed most of its noise."""
    noise = Noise(Anscombe(NOISE_SD**2, 0.0), (np.ones(1),) * 3, np.ones(SHAPE, np.float32))
    left = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=SHAPE), 1)
    image = (truth + NOISE_SD * np.sqrt(truth) * left).astype(np.float32)
    return image, classes.find_classes(image, noise, classes.SEGMENTERS[segmenter])


@pytest.mark.parametrize("segmenter", classes.SEGMENTERS)
def test_noise_is_not_cut_into_bands(segmenter):
    labels = classify_denoised(np.ones(SHAPE), segmenter)[1].labels
    assert np.bincount(labels.ravel()).max() > 0.999 * labels.size


@pytest.mark.parametrize("segmenter", classes.SEGMENTERS)
def test_each_tissue_is_one_class_in_order_of_uptake(segmenter):
    uptakes = np.array([0.2, 1.0, 2.5, 8.0])
    tissues = np.ones(SHAPE, int)
    tissues[:8], tissues[25:, 25:], tissues[15:21, 5:11, 5:11] = 0, 2, 3

    image, found = classify_denoised(uptakes[tissues], segmenter)

    np.testing.assert_array_equal(found.labels, tissues)
    np.testing.assert_array_equal(found.labels, np.digitize(image, found.thresholds, right=True))
    np.testing.assert_allclose(found.means, uptakes, rtol=0.02)
