"""Libraries written for the array API standard give NumPy's results, as tensors on the device."""

import pickle

import einops
import einops.array_api
import numpy as np
import pytest
import sklearn
import xarray
from scipy import fft, special, stats
from sklearn import metrics
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression, Ridge, RidgeCV
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import train_test_split
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import LabelEncoder, MinMaxScaler, PolynomialFeatures, StandardScaler

import trivet as tv
import trivet.einops
from trivet_conformance import usable_devices

DEVICES = usable_devices()

RANDOM = np.random.default_rng(0)
LABELS = np.arange(24) % 3
X = RANDOM.normal(size=(24, 3)) + 2 * np.eye(3)[LABELS]
TARGET = X @ [1, -2, 0.5] + RANDOM.normal(size=24)
GUESSES = X.argmax(axis=1)
CHANCES = special.softmax(X, axis=1)
IMAGES = RANDOM.normal(size=(2, 4, 6))


@pytest.fixture(params=DEVICES)
def device(request):
    return request.param


@pytest.fixture
def agrees(device):
    """Check a function of NumPy arrays against itself on tensors.

    The current backend stays NumPy's, so a tensor made without its operands' device shows.
    """

    def check(function, *arrays, rtol=1e-9):
        tensors = [tv.asarray(array, device=device) for array in arrays]
        with sklearn.config_context(array_api_dispatch=True):
            results, expected = function(*tensors), function(*arrays)
        if not isinstance(expected, tuple | list):
            results, expected = [results], [expected]
        for result, wanted in zip(results, expected, strict=True):
            if type(wanted) is not float:  # as scikit-learn's scores are
                assert isinstance(result, tv.Tensor)
                assert result.device is tensors[0].device
            np.testing.assert_allclose(np.asarray(result), wanted, rtol, rtol, strict=True)
        for tensor, array in zip(tensors, arrays):
            np.testing.assert_array_equal(tensor.numpy(), array)

    return check


def cases(**named):
    return pytest.mark.parametrize("case", named.values(), ids=named)


@cases(
    pca=(PCA(2, svd_solver="full"), TARGET, "transform"),
    pca_by_covariance=(PCA(2, svd_solver="covariance_eigh", whiten=True), TARGET, "transform"),
    ridge=(Ridge(solver="svd"), TARGET, "predict"),
    ridge_cv=(RidgeCV(), TARGET, "predict"),
    logistic=(LogisticRegression(C=0.1), LABELS, "predict_proba"),
    binary_logistic=(LogisticRegression(C=0.1), LABELS % 2, "predict"),
    discriminant=(LinearDiscriminantAnalysis(), LABELS, "predict_proba"),
    naive_bayes=(GaussianNB(), LABELS, "predict_log_proba"),
    min_max=(MinMaxScaler(), TARGET, "transform"),
    pipeline=(make_pipeline(StandardScaler(), PolynomialFeatures()), TARGET, "transform"),
)
def test_an_estimator_fits_and_predicts(agrees, case):
    estimator, y, method = case
    agrees(lambda x, y: getattr(clone(estimator).fit(x, y), method)(x), X, y, rtol=1e-7)


@pytest.mark.parametrize("covariance_type", ["full", "diag"])
def test_a_gaussian_mixture_which_writes_through_views(agrees, covariance_type):
    def fit(x):
        model = GaussianMixture(
            2, covariance_type=covariance_type, init_params="random", tol=0.1, random_state=0
        ).fit(x)
        return model.means_, model.covariances_, model.score_samples(x), model.predict(x)

    agrees(fit, X)


def test_a_fitted_estimator_survives_pickling(agrees):
    agrees(lambda x, y: pickle.loads(pickle.dumps(GaussianNB().fit(x, y))).predict(x), X, LABELS)


@cases(
    accuracy=(metrics.accuracy_score, LABELS, GUESSES),
    f1=(lambda y, z: metrics.f1_score(y, z, average=None), LABELS, GUESSES),
    confusion=(metrics.confusion_matrix, LABELS, GUESSES),
    log_loss=(metrics.log_loss, LABELS, CHANCES),
    roc_curve=(metrics.roc_curve, LABELS % 2, CHANCES[:, 1]),
    r2=(metrics.r2_score, TARGET, X[:, 0]),
    median_error=(metrics.median_absolute_error, TARGET, X[:, 0]),
    cosine=(metrics.pairwise.cosine_similarity, X, CHANCES),
    rbf=(metrics.pairwise.rbf_kernel, X, CHANCES),
    labels=(lambda y: LabelEncoder().fit_transform(y), LABELS * 7),
    split=(lambda x, y: train_test_split(x, y, random_state=0), X, LABELS),
)
def test_scikit_learn_function(agrees, case):
    agrees(*case)


@cases(
    logsumexp=lambda x: special.logsumexp(x, axis=1),
    softmax=lambda x: special.softmax(x, axis=0),
    expit=special.expit,
    erf=special.erf,
    gammaln=special.gammaln,
    xlogy=lambda x: special.xlogy(x, abs(x)),
    zscore=stats.zscore,
    moments=lambda x: (stats.skew(x), stats.kurtosis(x), stats.sem(x)),
    entropy=lambda x: stats.entropy(abs(x)),
    t_test=lambda x: tuple(stats.ttest_ind(x[:10], x[10:])),
    pearson=lambda x: tuple(stats.pearsonr(x[:, 0], x[:, 1])),
    ranks=lambda x: stats.rankdata(x, axis=0),
    fft=lambda x: fft.fftshift(fft.fft(x, axis=0)),
    real_fft=lambda x: fft.irfft(fft.rfft(x, n=8), norm="ortho"),
    fftn=fft.fftn,
    dct=fft.dct,
)
def test_scipy_function(agrees, device, case):
    with tv.use_backend(device):  # SciPy often makes an array without saying where
        agrees(case, X)


@pytest.mark.parametrize("api", [einops.array_api, einops], ids=["array_api", "main"])
@cases(
    rearrange=lambda api, x: api.rearrange(x, "b (h p) w -> (b w) h p", p=2),
    stack=lambda api, x: api.rearrange([x, -x], "n b h w -> b (n h) w"),
    mean=lambda api, x: api.reduce(x, "b (h 2) (w 3) -> w b h", "mean"),
    max=lambda api, x: api.reduce(x, "b ... -> b ()", "max"),
    repeat=lambda api, x: api.repeat(x, "b h w -> c b (h 2) w", c=3),
    pack=lambda api, x: api.pack([x, x[:, 0]], "b * w")[0],
    unpack=lambda api, x: api.unpack(x, [(), (3, 1)], "b * w"),
)
def test_einops(agrees, api, case):
    agrees(lambda x: case(api, x), IMAGES)


def test_einops_einsum(agrees):
    agrees(lambda x: einops.einsum(x, x, "b row k, b col k -> b row col"), IMAGES)


def labelled(x):
    coords = {"t": np.arange(24) * 10, "c": ["r", "g", "b"], "label": ("t", LABELS)}
    return xarray.DataArray(x, coords, ("t", "c"))


@cases(
    arithmetic=lambda a: (2 * a + a.isel(t=0)) ** 2 / abs(a.T),
    ufunc=lambda a: np.exp(a),
    aligned=lambda a: a[2:] - a[:-3],
    sum=lambda a: a.sum("t"),
    mean=lambda a: a.mean(),
    unskipped=lambda a: a.mean("c", skipna=False),
    std=lambda a: a.std("t", ddof=1),
    max=lambda a: a.max("t"),
    argmin=lambda a: a.argmin("t"),
    median=lambda a: a.median("t"),
    count=lambda a: a.count("t"),
    cumsum=lambda a: a.cumsum("t"),
    sel=lambda a: a.sel(t=[30, 10], c="g"),
    isel=lambda a: a.isel(t=slice(None, None, -2), c=[2, 0]),
    where=lambda a: a.where(a > 0),
    fillna=lambda a: a.fillna(0).clip(-1, 1).round(1),
    concat=lambda a: xarray.concat([a, -a], "n"),
    stack=lambda a: a.stack(both=("c", "t")),
    shift=lambda a: a.shift(t=2).diff("t"),
    dot=lambda a: xarray.dot(a, a, dim="c"),
    groupby=lambda a: a.groupby("label").mean(),
    anomaly=lambda a: a.groupby("label") - a.groupby("label").max(),
    rolling=lambda a: a.rolling(t=3, min_periods=1).mean(),
    centred=lambda a: a.rolling(t=3, center=True).max(),
    coarsen=lambda a: a.coarsen(t=4).sum(),
)
def test_xarray(agrees, device, case):
    with tv.use_backend(device):  # xarray makes a fill value without saying where
        agrees(lambda x: case(labelled(x)).data, np.where(X > 2.5, np.nan, X))
