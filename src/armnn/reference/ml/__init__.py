"""The operators of `ai.onnx.ml`, which exports of scikit-learn, XGBoost and LightGBM use.

Their definitions leave much unsaid, such as the scores of a classifier of two classes. There
CpuRef follows ONNX Runtime, which exporters test against. Each operator is a function from a layer
to its workload, because the attributes hold the whole model, and are turned into arrays once.
"""

from collections.abc import Callable

from armnn.backend import Workload
from armnn.ir.graph import Layer
from armnn.reference.ml import features, linear, trees

BUILDERS: dict[str, Callable[[Layer], Workload]] = {
    "ArrayFeatureExtractor": features.array_feature_extractor,
    "Binarizer": features.binarizer,
    "CastMap": features.cast_map,
    "CategoryMapper": features.category_mapper,
    "DictVectorizer": features.dict_vectorizer,
    "FeatureVectorizer": features.feature_vectorizer,
    "Imputer": features.imputer,
    "LabelEncoder": features.label_encoder,
    "LinearClassifier": linear.linear_classifier,
    "LinearRegressor": linear.linear_regressor,
    "Normalizer": features.normalizer,
    "OneHotEncoder": features.one_hot_encoder,
    "Scaler": features.scaler,
    "SVMClassifier": linear.svm_classifier,
    "SVMRegressor": linear.svm_regressor,
    "TreeEnsemble": trees.tree_ensemble,
    "TreeEnsembleClassifier": trees.tree_classifier,
    "TreeEnsembleRegressor": trees.tree_regressor,
    "ZipMap": features.zip_map,
}
NEWEST_OPSET = 5  # the last opset whose definitions these functions were checked against
