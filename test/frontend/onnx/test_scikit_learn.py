"""scikit-learn's perceptrons and linear models, in the files that skl2onnx writes by default."""

import warnings

import numpy as np
import onnx
import pytest
from skl2onnx import to_onnx
from sklearn import linear_model as linear
from sklearn import preprocessing
from sklearn.datasets import load_wine
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from support import Machine, assert_same_bits, epifuse
from support.graphs import run_graph, run_runtime

WINE = load_wine()
X = WINE.data.astype(np.float32)
# No label is its own position.
THREE = np.int64([-4, 9, 1 << 40])[WINE.target]
SMALL = np.int64([3, 5, 8])[WINE.target]
TWO = np.where(WINE.target == 1, 7, 2)
NAMES = WINE.target_names[WINE.target]
AMOUNTS = np.log(X[:, -1])
PERCEPTRON = {"hidden_layer_sizes": (20, 9), "max_iter": 30, "random_state": 0}

CLASSIFIERS = {
    "perceptron": (MLPClassifier(**PERCEPTRON), SMALL),
    "perceptron-binary": (MLPClassifier(activation="tanh", **PERCEPTRON), TWO),
    "logistic": (linear.LogisticRegression(), THREE),
    "logistic-binary": (linear.LogisticRegression(), TWO),
    "ridge": (linear.RidgeClassifier(), SMALL),
    "svc": (LinearSVC(), SMALL),
    "svc-binary": (LinearSVC(), TWO),
    "sgd": (linear.SGDClassifier(random_state=0), TWO),
    "sgd-log": (linear.SGDClassifier(loss="log_loss", random_state=0), SMALL),
    "sgd-huber": (linear.SGDClassifier(loss="modified_huber", random_state=0), SMALL),
}
REGRESSORS = {
    "perceptron": (MLPRegressor(**PERCEPTRON), AMOUNTS),
    "linear": (linear.LinearRegression(), AMOUNTS),
    "ridge": (linear.Ridge(), np.c_[AMOUNTS, X[:, 0]]),
    "sgd": (linear.SGDRegressor(random_state=0), AMOUNTS),
    "poisson": (linear.PoissonRegressor(), AMOUNTS),
}


def export(folder, model, targets, features=X):
    """Returns the path, and the fitted model with a StandardScaler in front."""
    # skl2onnx 1.20 cannot write a pipeline that ends in a LinearSVC.
    is_alone = isinstance(model, LinearSVC)
    pipeline = model if is_alone else make_pipeline(preprocessing.StandardScaler(), model)
    # The perceptrons are not trained to the end.
    with warnings.catch_warnings(action="ignore"):
        pipeline.fit(features, targets)
    onnx.save(to_onnx(pipeline, features[:1]), folder / "model.onnx")
    return folder / "model.onnx", pipeline


def assert_close(result, expected):
    np.testing.assert_allclose(result, expected, rtol=0, atol=1e-5 * np.abs(expected).max())


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_classifiers(name, tmp_path):
    path, _ = export(tmp_path, *CLASSIFIERS[name])
    labels, scores = run_graph(path, {"X": X})
    expected_labels, expected = run_runtime(path, {"X": X})
    np.testing.assert_array_equal(labels, expected_labels, strict=True)
    if isinstance(expected, list):
        expected = np.float32([[row[key] for key in sorted(row)] for row in expected])
    assert scores.shape == expected.shape
    assert_close(scores, expected)


@pytest.mark.parametrize("name", REGRESSORS)
def test_regressors(name, tmp_path):
    path, model = export(tmp_path, *REGRESSORS[name])
    [result] = run_graph(path, {"X": X})
    assert_close(result, model.predict(X).reshape(len(X), -1))


@pytest.mark.parametrize("norm", ["l1", "l2", "max"])
def test_preprocessing(norm, tmp_path):
    features = X.copy()
    features[::7, 2] = np.nan
    steps = make_pipeline(
        SimpleImputer(),
        preprocessing.RobustScaler(),
        preprocessing.Normalizer(norm),
        PCA(4),
        preprocessing.PolynomialFeatures(2),
        preprocessing.MinMaxScaler(),
        linear.Ridge(),
    )
    path, model = export(tmp_path, steps, AMOUNTS, features)
    [result] = run_graph(path, {"X": features})
    assert_close(result[:, 0], model.predict(features))


def test_any_batch_has_the_same_bits_on_rvv(tmp_path):
    path, _ = export(tmp_path, *CLASSIFIERS["logistic"])
    epifuse("compile", path, "--target", "riscv64", "--name", "wine", "-o", tmp_path / "wine.o")
    labels, scores = run_graph(path, {"X": X})
    few_labels, few_scores = run_graph(path, {"X": X[-3:]}, Machine("riscv64", 256))
    np.testing.assert_array_equal(few_labels, labels[-3:])
    assert_same_bits(few_scores, scores[-3:])


def test_a_class_that_is_a_string_gives_its_position(tmp_path):
    path, model = export(tmp_path, linear.LogisticRegression(), NAMES)
    labels, scores = run_graph(path, {"X": X})
    np.testing.assert_array_equal(model.classes_[labels], model.predict(X))
    assert_close(scores, model.predict_proba(X))


def test_a_perceptron_with_strings_gives_only_its_probabilities(tmp_path):
    path, _ = export(tmp_path, MLPClassifier(**PERCEPTRON), NAMES)
    assert "holds string" in epifuse("explain", path, status=2).stderr
    epifuse("explain", path, "--output", "output_probability")


@pytest.mark.parametrize(
    ("model", "targets"), [CLASSIFIERS["perceptron"], (linear.LogisticRegression(), NAMES)]
)
def test_accelerate_leaves_maps_and_strings(model, targets, tmp_path):
    path, _ = export(tmp_path, model, targets)
    epifuse("accelerate", path, "-o", tmp_path / "fast.onnx")
    ops = [node.op_type for node in onnx.load(tmp_path / "fast.onnx").graph.node]
    assert "ZipMap" in ops
    assert "MatMul" not in ops
    assert ("LinearClassifier" in ops) == (targets is NAMES)
