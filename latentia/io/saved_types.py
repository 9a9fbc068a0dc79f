"""The only classes that a saved file can name. To make a new result savable, list its dataclass here."""

from importlib import import_module

# The names are part of the file format: a class may move to another module, but keeps its name.
SAVED_TYPES = {
    "BiclusterResult": "latentia.bicluster.result",
    "Classifier": "latentia.bicluster.correlated.classifier",
    "GroupFingerprint": "latentia.bicluster.correlated.columns",
    "Projection": "latentia.bicluster.correlated.components",
    "Comparison": "latentia.studies.comparing",
    "Covariates": "latentia.data.respondents",
    "CrossValidation": "latentia.studies.cross_validation",
    "Diagnosis": "latentia.diagnostics.diagnosis",
    "Encoded": "latentia.data.encoding",
    "Encoding": "latentia.data.encoding",
    "FoundBicluster": "latentia.bicluster.found",
    "KnownGroups": "latentia.data.groups",
    "LatentFit": "latentia.latent.result",
    "LevelFingerprint": "latentia.bicluster.likelihoods.levels",
    "MonteCarloTest": "latentia.studies.significance",
    "NormalFingerprint": "latentia.bicluster.likelihoods.normal",
    "Sensitivity": "latentia.studies.sensitivities",
    "Stability": "latentia.studies.stability",
    "Structure": "latentia.latent.structure",
    "Summary": "latentia.core.result",
    "Units": "latentia.data.weights",
}
# Fields of earlier releases that held nothing in any file, and are dropped on loading.
FORMER_FIELDS = {"NormalFingerprint": {"scale"}}


def is_saved_type(cls: type) -> bool:
    return SAVED_TYPES.get(cls.__name__) == cls.__module__


def saved_type(name: str) -> type:
    return getattr(import_module(SAVED_TYPES[name]), name)
