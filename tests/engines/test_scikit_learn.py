"""Models as skl2onnx exports them agree with ONNX Runtime, on each engine and on CpuRef alone."""

import warnings
from functools import cache

import numpy as np
import pytest

from tests.support.one_layer import assert_agrees

_random = np.random.default_rng(0)
X = _random.standard_normal((140, 5)).astype(np.float32)
VALUES = X @ _random.standard_normal(5) + X[:, 0] * X[:, 1]
TWO = (VALUES > 0).astype(np.int64)
THREE = np.digitize(VALUES, np.quantile(VALUES, [0.33, 0.66]))
NAMES = np.array(["low", "middle", "high"])[THREE]
GAPS = np.where(_random.random(X.shape) < 0.1, np.nan, X)
WORDS = _random.choice(["red", "green", "blue", "é"], (len(X), 3)).astype(object)

# The steps of a pipeline, each with its arguments, and what it is trained on.
KINDS = {
    "forest": ({"RandomForestClassifier": {"n_estimators": 8}}, X, NAMES),
    "forest of two classes": ({"ExtraTreesClassifier": {"n_estimators": 7}}, X, TWO),
    "regression forest": ({"RandomForestRegressor": {"n_estimators": 8}}, X, VALUES),
    "boosting": ({"GradientBoostingClassifier": {"n_estimators": 6}}, X, THREE),
    "boosting of two classes": ({"GradientBoostingClassifier": {"n_estimators": 6}}, X, TWO),
    "AdaBoost": ({"AdaBoostClassifier": {"n_estimators": 4}}, X, THREE),
    "isolation forest": ({"IsolationForest": {"n_estimators": 2}}, X, None),
    "SVM with probabilities": ({"SVC": {"probability": True}}, X, THREE),
    "SVM of two classes": ({"SVC": {"kernel": "poly"}}, X, TWO),
    "SVM of three classes": ({"NuSVC": {}}, X, NAMES),
    "regression SVM": ({"SVR": {}}, X, VALUES),
    "one-class SVM": ({"OneClassSVM": {}}, X, None),
    "linear SVM": ({"Normalizer": {}, "LinearSVR": {}}, X, VALUES),
    "logistic regression": ({"StandardScaler": {}, "LogisticRegression": {}}, X, NAMES),
    "ridge with gaps": ({"SimpleImputer": {}, "PolynomialFeatures": {}, "Ridge": {}}, GAPS, VALUES),
    "Gaussian naive Bayes": ({"GaussianNB": {}}, X, THREE),
    "Bernoulli naive Bayes": ({"BernoulliNB": {}}, X, NAMES),
    "neighbours": ({"KNeighborsClassifier": {}}, X, THREE),
    "perceptron": ({"MinMaxScaler": {}, "MLPClassifier": {"max_iter": 20}}, X, THREE),
    "clusters": ({"PCA": {"n_components": 3}, "KMeans": {"n_clusters": 3}}, X, None),
    "mixture": ({"GaussianMixture": {"n_components": 2}}, X, None),
    "bins": ({"SelectKBest": {"k": 3}, "KBinsDiscretizer": {"encode": "ordinal"}}, X, THREE),
    "categories": ({"OneHotEncoder": {}, "MultinomialNB": {}}, WORDS, THREE),
    "ordered categories": ({"OrdinalEncoder": {}, "DecisionTreeClassifier": {}}, WORDS, NAMES),
}


@cache
def exported(kind):
    with warnings.catch_warnings(action="ignore"):
        from skl2onnx import to_onnx
        from sklearn.pipeline import make_pipeline
        from sklearn.utils import all_estimators

        steps, x, y = KINDS[kind]
        classes = dict(all_estimators())
        pipeline = make_pipeline(*(classes[name](**keywords) for name, keywords in steps.items()))
        seeds = [name for name in pipeline.get_params() if name.endswith("__random_state")]
        pipeline.set_params(**dict.fromkeys(seeds, 0)).fit(x[:100], None if y is None else y[:100])
        return to_onnx(pipeline, x[:1], target_opset={"": 18, "ai.onnx.ml": 3}), {"X": x[100:]}


@pytest.mark.parametrize("first", ["CpuRef", "OnnxRuntime", "OpenVino"])
@pytest.mark.parametrize("kind", KINDS)
def test_an_export_agrees_with_onnxruntime(kind, first):
    assert_agrees(*exported(kind), list(dict.fromkeys([first, "CpuRef"])))
